"""Reeve's own agent: ask the model, hand its calls to the gate, and go round until it answers."""

from reeve.agents.builtin.briefing import brief
from reeve.agents.builtin.compaction import compact
from reeve.agents.builtin.window import Window
from reeve.agents.turn import Turn
from reeve.backends.backend import Backend
from reeve.core.conversation import Completion, ContextOverflow, ModelInfo, Request
from reeve.core.errors import ReeveError

OVERFLOW_RETRIES = 3


class BuiltinAgent:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def run(self, turn: Turn) -> None:
        model = await self._backend.describe(turn.profile.model or "")
        window = Window(turn.thread, brief(model, turn.tools, turn.context), model.context_tokens)
        while await turn.next_step():
            completion = await self._complete(turn, model, window)
            if completion.truncated:
                turn.progress.notice("The model's reply was cut off at its token limit.")
            await turn.call(*turn.reply(model.name, completion))

    async def _complete(self, turn: Turn, model: ModelInfo, window: Window) -> Completion:
        for _ in range(OVERFLOW_RETRIES + 1):
            if window.is_crowded():
                await compact(turn, window, model, self._backend)
            request = Request(
                model=model.name,
                system=window.briefing.system,
                messages=(*window.briefing.examples, *window.messages()),
                tools=window.briefing.tools,
                cache_key=turn.thread.id,
            )
            try:
                return await self._backend.complete(request, turn.progress)
            except ContextOverflow:
                window.shrink()
        raise ReeveError(
            "resource_exhausted",
            f"Even a short history is too long for {model.name}. Shorten the prompt, or use a larger model.",
        )
