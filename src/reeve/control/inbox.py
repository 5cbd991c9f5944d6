"""The inbox, as a program sees it: one that embeds Reeve, or a plugin."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from msgspec import convert

from reeve.core.interactions import Interaction, InteractionKind
from reeve.gate.inbox import Page


class Interactions:
    """The first answer wins, and the turn then goes on by itself."""

    def __init__(self, call: Callable[..., Awaitable[object]]) -> None:
        self._call = call

    async def get(self, interaction_id: str) -> Interaction:
        return await self._one("interaction_get", interaction_id)

    async def respond(self, interaction_id: str, option_id: str, *, reason: str = "") -> Interaction:
        return await self._one("interaction_respond", interaction_id, option_id=option_id, reason=reason)

    async def answer(self, interaction_id: str, answers: Sequence[Mapping[str, Any]]) -> Interaction:
        """For each question, its `question_id` with `options`, `text` or both."""
        return await self._one("interaction_answer", interaction_id, answers=answers)

    async def decline(self, interaction_id: str, *, reason: str = "") -> Interaction:
        return await self._one("interaction_answer", interaction_id, declined=True, reason=reason)

    async def cancel(self, interaction_id: str) -> Interaction:
        return await self._one("interaction_cancel", interaction_id)

    async def _one(self, operation: str, interaction_id: str, **arguments: object) -> Interaction:
        return convert(await self._call(operation, interaction_id=interaction_id, **arguments), Interaction)

    async def list(
        self, *, threads: Sequence[str] = (), turns: Sequence[str] = (), kinds: Sequence[InteractionKind] = ()
    ) -> list[Interaction]:
        """All that are pending, oldest first, and match any value of each filter that is given."""
        found, cursor = [], None
        while True:
            page = convert(
                await self._call("interaction_list", threads=threads, turns=turns, kinds=kinds, cursor=cursor), Page
            )
            found += page.interactions
            if not (cursor := page.next_cursor):
                return found
