"""The UI's dealings with the runtime: it calls operations, follows feeds, and reduces what comes back."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from typing import Any

import msgspec

from reeve.core.cursors import MAX_PAGE
from reeve.core.errors import ReeveError
from reeve.core.interactions import Interaction, QuestionAnswer
from reeve.core.tasks import race
from reeve.tui.link import Json, Link, Start
from reeve.tui.reducer import reduce
from reeve.tui.state import (
    Card,
    Change,
    Heard,
    Listed,
    Noted,
    Offline,
    Opened,
    Outlook,
    Previewed,
    State,
    Thread,
)

RETRY_SECONDS = 1.0
_PASSING = ("unavailable", "deadline_exceeded", "resource_exhausted", "canceled")
_VOIDS = {"profile": ("agent", "model"), "agent": ("model",), "model": ()}


class Session:
    def __init__(self, link: Link, start: Start, changed: Callable[[], None]) -> None:
        self.link, self._start, self._changed = link, start, changed
        self.state = State(choice=start.choice)
        self._switched, self._inbox_stale, self._outlook_stale, self._answered = (asyncio.Event() for _ in range(4))
        self._in_order = asyncio.Lock()  # a prompt typed early waits for its thread, and a second for the first

    async def run(self) -> None:
        """Until the runtime has gone."""
        await race(
            self.link.run(),
            self._follow_threads(),
            self._whenever(self._inbox_stale, self.list_inbox),
            self._whenever(self._outlook_stale, self.preview),
            self._whenever(self._answered, self._wake),
        )

    def apply(self, change: Change) -> None:
        self.state = reduce(self.state, change)
        self._changed()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except ReeveError as error:
            self.apply(Noted(error.message, "error"))

    def refresh_inbox(self) -> None:
        self._inbox_stale.set()

    async def list_inbox(self) -> tuple[Interaction, ...]:
        thread, inbox = self.state.thread, await self._requests()
        pending = await self._requests(threads=[thread.id]) if thread.id and inbox else ()
        if thread is self.state.thread:
            self.apply(Listed(pending, inbox))
        return inbox

    async def open(self, reference: str | None) -> None:
        """A stored thread goes on with its own settings. None: a new one, with those chosen here."""
        async with self._in_order:
            if reference:
                self._enter(await self._thread(reference), {})
            else:
                self._enter(Thread(), self.state.choice)

    async def send(self, text: str, *, queue: bool = False) -> None:
        async with self._in_order:
            state, call = self.state, self.link.call
            if not state.thread.id:
                turn = await call("agent_run", prompt=text, **state.choice)
                self._enter(Thread(id=turn["thread_id"]), state.choice)
                return
            if queue and state.pending:
                raise ReeveError("failed_precondition", "A new turn would cancel the request. Answer that first.")
            if queue or state.stalled or state.stopping or not await self._steer(text):
                await call("thread_submit", thread_id=state.thread.id, prompt=text, **state.choice)

    async def resume(self) -> None:
        if self.state.turns:
            await self._wake()
        else:
            await self.link.call("thread_submit", thread_id=self.thread_id(), prompt="", **self.state.choice)

    async def interrupt(self, *, queued_too: bool = False) -> None:
        for turn in reversed(self.state.turns if queued_too else self.state.turns[:1]):
            await self.link.call("turn_interrupt", turn_id=turn.id)

    async def choose(self, key: str, value: str) -> None:
        """It holds from the next turn on. A choice that cannot work is refused."""
        choice = {name: it for name, it in self.state.choice.items() if name not in _VOIDS[key]} | {key: value}
        outlook = msgspec.convert(await self._look(choice), Outlook)
        if outlook.problem and (key == "model" or (key == "agent" and not outlook.control)):
            raise ReeveError("invalid_argument", outlook.problem)
        self.apply(Previewed(choice, outlook))

    async def preview(self) -> Outlook:
        choice = self.state.choice
        outlook = msgspec.convert(await self._look(choice), Outlook)
        if choice is self.state.choice:
            self.apply(Previewed(choice, outlook))
        return outlook

    async def files(self, folder: str) -> list[str]:
        return list((await self._look(self.state.choice, folder=folder))["files"])

    async def respond(self, asked: Interaction, option_id: str | None, reason: str = "") -> None:
        chosen = {"option_id": option_id} if option_id else {"cancelled": True}
        await self._settle("interaction_respond", interaction_id=asked.id, reason=reason, **chosen)

    async def answer(self, asked: Interaction, answers: Sequence[QuestionAnswer]) -> None:
        """No answers decline it."""
        given = msgspec.to_builtins(answers)
        await self._settle("interaction_answer", interaction_id=asked.id, answers=given, declined=not answers)

    def thread_id(self) -> str:
        if not self.state.thread.id:
            raise ReeveError("failed_precondition", "This thread is still empty. Type a prompt, or see /threads.")
        return self.state.thread.id

    async def _settle(self, operation: str, **arguments: Any) -> None:
        try:
            await self.link.call(operation, **arguments)
        finally:
            self.refresh_inbox()

    async def _steer(self, text: str) -> bool:
        """False: no turn is under way. Only the runtime can tell, as one may have begun or ended just now."""
        try:
            await self.link.call("thread_steer", thread_id=self.state.thread.id, text=text)
        except ReeveError as error:
            if error.kind != "failed_precondition":
                raise
            return False
        return True

    async def _thread(self, reference: str) -> Thread:
        return msgspec.convert(await self.link.call("thread_get", thread_id=reference), Thread)

    def _enter(self, thread: Thread, choice: dict[str, str]) -> None:
        self.apply(Opened(thread, choice))
        for event in (self._switched, self._inbox_stale, self._outlook_stale):
            event.set()

    async def _follow_threads(self) -> None:
        async with self._in_order:
            self._enter(Thread(), self._start.choice)
            with self.reporting():
                if self._start.thread:
                    self._enter(await self._thread(self._start.thread), self._start.choice)
        while True:
            self._switched.clear()
            await race(self._follow_thread(), self._switched.wait())

    async def _follow_thread(self) -> None:
        """With the threads to which it delegates, for as long as they work for it."""
        children: dict[str, asyncio.Task[None]] = {}

        def hear(line: Json) -> None:
            self._hear(Heard(line))
            if self.state.loading or "seq" not in line:
                return
            cards = (it for it in self.state.entries[-100:] if isinstance(it, Card) and it.child)
            for card in (it for it in cards if it.status == "running" and it.key not in children):
                children[card.key] = tasks.create_task(self._follow_child(card))

        async with asyncio.TaskGroup() as tasks:
            if self.state.thread.id:
                await self._follow(self.state.thread.id, hear, _PASSING)
            await asyncio.Event().wait()

    async def _follow_child(self, card: Card) -> None:
        ended = asyncio.Event()

        def hear(line: Json) -> None:
            self._hear(Heard(line, card.key))
            if line["type"] == "turn_ended":
                ended.set()

        # The call is on record a moment before its thread is.
        await race(self._follow(card.child, hear, (*_PASSING, "not_found")), ended.wait())

    async def _follow(self, thread_id: str, hear: Callable[[Json], None], passing: Sequence[str]) -> None:
        """Resumes after the last event heard, so an outage loses none and repeats none."""
        seen = 0
        while True:
            try:
                if self.state.offline:
                    await self.link.call("thread_events", thread_id=thread_id, after=seen, limit=1)
                    self.apply(Offline(""))
                    self.refresh_inbox()
                async with aclosing(self.link.follow(thread_id, seen)) as lines:
                    async for line in lines:
                        seen = line.get("seq", seen)
                        hear(line)
            except ReeveError as error:
                if error.kind not in passing:
                    self.apply(Offline(f"{error.message} Open the thread again to retry."))
                    return
                if error.kind in _PASSING:
                    self.apply(Offline(f"Reconnecting… {error.message}"))
            await asyncio.sleep(RETRY_SECONDS)

    def _hear(self, heard: Heard) -> None:
        if self._switched.is_set():  # it is of the thread just left
            return
        self.apply(heard)
        if self.state.seq <= self.state.thread.seq and not heard.within:  # it is history
            return
        kind = heard.line["type"]
        # A private thread's events hide a command's arguments, so a request is always read from the inbox.
        if kind.startswith("interaction_"):
            self.refresh_inbox()
        if kind == "interaction_settled":  # whoever answered may only have recorded it
            self._answered.set()
        if kind == "turn_ended":
            self._outlook_stale.set()

    async def _whenever(self, stale: asyncio.Event, refresh: Callable[[], Awaitable[object]]) -> None:
        while await stale.wait():
            stale.clear()
            if not self.state.offline:
                with self.reporting():
                    await refresh()

    async def _requests(self, **filters: object) -> tuple[Interaction, ...]:
        page = await self.link.call("interaction_list", limit=MAX_PAGE, **filters)
        return msgspec.convert(page["interactions"], tuple[Interaction, ...])

    async def _wake(self) -> None:
        """Waiting for a turn wakes one that nobody drives."""
        for turn in self.state.turns[:1]:
            await self.link.call("turn_wait", turn_id=turn.id, timeout_s=2)

    async def _look(self, choice: dict[str, str], **more: str) -> Json:
        return await self.link.call("turn_preview", thread_id=self.state.thread.id or None, **choice, **more)
