"""A thread that an editor has open. It follows the journal, so it also shows what happens on any other surface."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import aclosing
from typing import Any

from reeve.acp.editor import Editor, Json, Operations, chunk
from reeve.acp.errors import rpc_error
from reeve.acp.modes import Mode, mode_of
from reeve.acp.requests import answers_in, choice, questions_text
from reeve.acp.transcript import Calls, Speech
from reeve.core import events as ev
from reeve.core.errors import ReeveError, explained
from reeve.core.interactions import Interaction
from reeve.core.tasks import race
from reeve.journal.lookups import OPEN
from reeve.journal.state import CallState, ThreadState, TurnState
from reeve.runtime.delegation import Delegate
from reeve.runtime.discretion import shown_records
from reeve.runtime.feed import Live
from reeve.runtime.results import Thread, Turn, TurnResult


class Session:
    def __init__(self, thread: Thread, editor: Editor, operations: Operations, mode: Mode, options: Json) -> None:
        """`options` go with the next turn. Later turns inherit them from it."""
        self.id, self.mode = thread.id, mode
        self._cwd, self._editor, self._operations, self._options = thread.cwd, editor, operations, options
        self._node = operations.control.node
        self._calls, self._speech = Calls(ThreadState(thread.id), thread.cwd), Speech(midway=False)
        self._thread = self._calls.thread
        self._children: dict[str, Calls] = {}  # by the call that delegated
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by the thread, call or interaction that each attends to
        self._own: set[str] = set()  # the turns that this editor asked for
        self._awaited: set[str] = set()  # those whose prompt has not returned
        self._question: Interaction | None = None  # which the next prompt answers
        self._showing = asyncio.Condition()  # held while an event is shown, and notified after it
        self._live, self._over = asyncio.Event(), asyncio.Event()
        self._failure: ReeveError | None = None

    async def open(self, warnings: list[str]) -> None:
        """Replay the history. What is new, or still pending, follows the answer to the request that calls this."""
        async with self._showing:
            await self._catch_up(self._calls)
        self._start(self.id, self._follow(asyncio.current_task(), warnings))

    def choose(self, mode: Mode) -> None:
        self.mode, self._options = mode, self._options | mode.options

    async def prompt(self, text: str) -> str:
        """Start a turn, or answer the agent's question, and give the reason why the agent then stopped."""
        self._require_following()
        async with self._showing:
            turn_id = await (self._answer(self._question, text) if self._question else self._submit(text))
            self._awaited.add(turn_id)
        try:
            await race(self._pause(turn_id), self._over.wait())
        finally:
            self._awaited.discard(turn_id)
        self._require_following()
        return "cancelled" if self._over.is_set() else _stop_reason(self._thread.turns[turn_id])

    async def cancel(self, *, only_own: bool = False) -> None:
        async with self._showing:  # so that a prompt sent just before has its turn
            self._question = None
            for turn in reversed(self._node.journal.turns(self.id)):
                if turn.status in OPEN and (turn.id in self._own or not only_own):
                    await self._operations("turn_interrupt", TurnResult, turn_id=turn.id)

    async def aclose(self) -> None:
        """Stop showing the thread. Its turns and requests stay as they are."""
        self._over.set()
        for task in (tasks := list(self._tasks.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _require_following(self) -> None:
        if self._failure:
            raise ReeveError(self._failure.kind, f"{self._failure.message} Load the session again to go on.")

    async def _submit(self, text: str) -> str:
        options = self._options
        turn = await self._operations("thread_submit", Turn, thread_id=self.id, prompt=text, **options)
        self._own.add(turn.id)
        if self._options is options:
            self._options = {}
        return turn.id

    async def _answer(self, asked: Interaction, text: str) -> str:
        answers = answers_in(text, asked)
        await self._operations("interaction_answer", Interaction, interaction_id=asked.id, answers=answers)
        self._question = None
        return next(reversed(self._thread.turns))

    async def _pause(self, turn_id: str) -> None:
        """Until the editor has been shown the turn's end, or a question, to which it can reply only between prompts."""
        turns = self._thread.turns
        async with self._showing:
            await self._showing.wait_for(lambda: turn_id in turns and (turns[turn_id].ended or self._question))

    async def _follow(self, opening: asyncio.Task[Any] | None, warnings: list[str]) -> None:
        if opening:
            await asyncio.wait([opening])
        self._live.set()
        self._speech = Speech(midway=bool(self._node.feed.draft(self.id)))
        if self._thread.current:
            self._operations.control.dispatcher.wake(self.id)
        await self._editor.show(*(chunk("agent_thought", f"{warning}\n") for warning in warnings))
        async with aclosing(self._node.feed.subscribe(self.id, self._thread.seq)) as items:
            async for item in items:
                async with self._showing:
                    await (self._preview(item) if isinstance(item, Live) else self._show(self._calls, item))

    async def _preview(self, live: Live) -> None:
        await self._editor.show(*self._speech.preview(live))
        for calls in (self._calls, *self._children.values()):
            await self._editor.show(*calls.output(live))

    async def _follow_child(self, child: Calls) -> None:
        while True:
            await self._node.journal.growth.beyond(child.thread.id, child.thread.seq)
            async with self._showing:
                await self._catch_up(child)

    async def _catch_up(self, calls: Calls) -> None:
        for record in shown_records(self._node.journal, calls.thread.id, calls.thread.seq):
            await self._show(calls, record)

    async def _show(self, calls: Calls, record: ev.Record) -> None:
        """Of a child thread, only calls and requests are shown. Its words are for the agent that delegated."""
        calls.thread.apply(record)
        event = record.event
        if isinstance(event, ev.CallFinished) and (child := self._children.pop(event.call_id, None)):
            self._stop(event.call_id)
            await self._catch_up(child)
        if calls is self._calls:
            await self._editor.show(*self._conversation(event))
        await self._editor.show(*calls.updates(event))
        await self._editor.show(*self._interaction(calls.thread, event))
        if isinstance(event, ev.CallStarted) and calls.thread.calls[event.call_id].call.tool == Delegate.spec.name:
            child = self._children[event.call_id] = Calls(ThreadState(event.witness.split()[0]), self._cwd)
            await self._catch_up(child)
            self._start(event.call_id, self._follow_child(child))
        self._showing.notify_all()

    def _conversation(self, event: ev.Event) -> Iterator[Json]:
        match event:
            case ev.TurnQueued() if self._live.is_set() and "allow" not in self._options:
                if self.mode != (mode := mode_of(event.profile)):  # the config, or another surface, has changed it
                    self.mode = mode
                    yield {"sessionUpdate": "current_mode_update", "currentModeId": mode.id}
            case ev.TurnStarted() if event.turn_id not in self._own:
                yield chunk("user_message", self._thread.turns[event.turn_id].queued.prompt or "(carry on)")
            case ev.Steered() if event.by != ev.REEVE:
                yield chunk("user_message", event.text)
            case ev.Replied():
                yield from self._speech.finish(event.reply.text)
            case ev.AgentLogged():
                yield chunk("agent_thought", f"{event.text}\n")
            case ev.Compacted():
                yield chunk("agent_thought", "The history was getting long, and was compacted.\n")
            case ev.TurnEnded():
                turn = self._thread.turns[event.turn_id]
                if turn.started:
                    yield from self._speech.finish("")
                if event.error and (turn.id not in self._awaited or _is_out_of_steps(turn)):
                    yield chunk("agent_message", f"\n\n{event.error.message}")

    def _interaction(self, thread: ThreadState, event: ev.Event) -> Iterator[Json]:
        match event:
            case ev.InteractionOpened(asked) if asked.kind == "permission":
                self._start(asked.id, self._ask(asked.id, thread.calls[asked.call_id]))
            case ev.InteractionOpened(asked):
                self._question = asked
                yield chunk("agent_message", questions_text(asked))
            case ev.InteractionSettled():
                self._stop(event.interaction_id)
                if self._question and self._question.id == event.interaction_id:
                    self._question = None
                    if event.status == "answered":
                        yield chunk("user_message", event.answer.words)

    async def _ask(self, interaction_id: str, call: CallState) -> None:
        await self._live.wait()
        about = {"interaction_id": interaction_id}
        try:
            # Read again, because in a private thread the event leaves out what the person has to decide on.
            asked = await self._operations("interaction_get", Interaction, **about)
            if asked.status != "pending":
                return
            if (option_id := await choice(self._editor, asked, call, self._cwd)) is None:
                await self.cancel()
            else:
                await self._operations("interaction_respond", Interaction, **about, option_id=option_id)
        except ReeveError as error:
            waits = f" The request waits in the inbox: `reeve inbox {interaction_id}`."
            said = error.message + ("" if error.kind == "failed_precondition" else waits)
            await self._editor.show(chunk("agent_message", f"\n\n{said}\n\n"))

    def _start(self, key: str, work: Coroutine[Any, Any, None]) -> None:
        self._tasks[key] = asyncio.create_task(work)
        self._tasks[key].add_done_callback(self._notice_failure)

    def _stop(self, key: str) -> None:
        if task := self._tasks.pop(key, None):
            task.cancel()

    def _notice_failure(self, task: asyncio.Task[None]) -> None:
        """A prompt must not wait for a follower that is gone."""
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Exception) and not isinstance(error, ConnectionError):  # which says that the editor left
            self._over.set()
            self._failure = explained(error)


def _stop_reason(turn: TurnState) -> str:
    if _is_out_of_steps(turn):
        return "max_turn_requests"
    if turn.ended and turn.ended.error:
        raise rpc_error(turn.ended.error)
    return "cancelled" if turn.ended and turn.ended.status == "interrupted" else "end_turn"


def _is_out_of_steps(turn: TurnState) -> bool:
    failure = turn.ended.error if turn.ended else None
    return bool(failure and failure.kind == "resource_exhausted" and turn.steps >= turn.queued.profile.max_steps)
