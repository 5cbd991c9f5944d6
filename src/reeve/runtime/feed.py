"""Subscribing to a thread: its stored events from any process, and live text if the driver is this one.

Stored events are read from the journal at the subscriber's own pace, so none is ever lost and no turn waits. Only live
text is buffered, and a subscriber that lets too much of it pile up is told that it fell behind.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncGenerator
from itertools import chain, takewhile
from typing import Any, Literal

from msgspec import Struct

from reeve.core.events import Record, Replied, TurnEnded
from reeve.core.tasks import race
from reeve.journal.journal import Journal
from reeve.runtime.discretion import event_line, shown_records
from reeve.runtime.watching import Watcher

MAX_BUFFERED = 1000


class Live(Struct, frozen=True):
    """What is never stored.

    `text` previews the reply being written, and `notice` voids that preview. `output` is the end of what a running
    command has printed, and replaces the last for that call. `fell_behind` says that some of these were lost.
    """

    type: Literal["text", "notice", "output", "fell_behind"]
    text: str
    after: int  # the stored event that it follows
    call_id: str = ""


def feed_line(thread_id: str, item: Record | Live) -> dict[str, Any]:
    """As every surface sends it. Only a stored event has a `seq`."""
    if isinstance(item, Record):
        return event_line(item)
    line = {"thread_id": thread_id, "type": item.type, "text": item.text}
    return line | {"call_id": item.call_id} if item.call_id else line


class _Subscriber:
    def __init__(self) -> None:
        self.buffer: deque[Live] = deque()
        self.stirred = asyncio.Event()

    def offer(self, live: Live) -> None:
        if len(self.buffer) >= MAX_BUFFERED:
            self.buffer.clear()
            live = Live("fell_behind", "", 0)
        self.buffer.append(live)
        self.stirred.set()


class Feed:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._subscribers: defaultdict[str, set[_Subscriber]] = defaultdict(set)
        self._drafts: dict[str, list[str]] = {}
        self._closed = False

    def close(self) -> None:
        self._closed = True
        for subscriber in chain.from_iterable(self._subscribers.values()):
            subscriber.stirred.set()

    def watcher(self, thread_id: str) -> Watcher:
        """For whoever drives the thread in this process."""
        return _Relay(self, thread_id)

    def draft(self, thread_id: str) -> str:
        """The reply being written, so far."""
        return "".join(self._drafts.get(thread_id, ()))

    async def subscribe(self, thread_id: str, after: int = 0) -> AsyncGenerator[Record | Live]:
        """Everything after sequence number `after`, in order, until the feed is closed."""
        self._subscribers[thread_id].add(subscriber := _Subscriber())
        buffer = subscriber.buffer
        try:
            while not self._closed:
                subscriber.stirred.clear()
                records = shown_records(self._journal, thread_id, after)
                for record in takewhile(lambda it: not buffer or it.seq <= buffer[0].after, records):
                    after = record.seq
                    yield record
                    if self._closed:
                        return
                if buffer and buffer[0].after <= after:
                    yield buffer.popleft()
                else:
                    await race(subscriber.stirred.wait(), self._journal.growth.beyond(thread_id, after))
        finally:
            self._subscribers[thread_id].discard(subscriber)
            if not self._subscribers[thread_id]:
                del self._subscribers[thread_id]

    def is_watched(self, thread_id: str) -> bool:
        return thread_id in self._subscribers

    def publish(self, thread_id: str, kind: Literal["text", "notice", "output"], text: str, call_id: str = "") -> None:
        if kind == "text":
            self._drafts.setdefault(thread_id, []).append(text)
        elif kind == "notice":
            self._drafts.pop(thread_id, None)
        for subscriber in self._subscribers.get(thread_id, ()):
            subscriber.offer(Live(kind, text, self._journal.head(thread_id).seq, call_id))

    def note(self, record: Record) -> None:
        if isinstance(record.event, Replied | TurnEnded):
            self._drafts.pop(record.stream, None)
        for subscriber in self._subscribers.get(record.stream, ()):
            subscriber.stirred.set()


class _Relay(Watcher):
    def __init__(self, feed: Feed, thread_id: str) -> None:
        self._feed, self._thread_id = feed, thread_id

    def record(self, record: Record) -> None:
        self._feed.note(record)

    def text(self, delta: str) -> None:
        self._feed.publish(self._thread_id, "text", delta)

    def notice(self, message: str) -> None:
        self._feed.publish(self._thread_id, "notice", message)

    def wants_output(self) -> bool:
        return self._feed.is_watched(self._thread_id)

    def output(self, call_id: str, text: str) -> None:
        self._feed.publish(self._thread_id, "output", text, call_id)
