"""A vendor's program, which reads and writes one JSON object a line."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import msgspec

from reeve.core.errors import ReeveError
from reeve.tools.child import GRACE_SECONDS, Child

Message = dict[str, Any]
LONGEST_LINE = 64 << 20
SAVING_SECONDS = 10


class Exited(Exception):
    """The program has closed its output."""


class Program:
    def __init__(self, child: Child) -> None:
        self._child = child
        self._tasks: set[asyncio.Task[None]] = set()

    def send(self, message: Message) -> None:
        assert self._child.stdin
        if not self._child.stdin.is_closing():
            self._child.stdin.write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> Message:
        assert self._child.stdout
        try:
            while line := await self._child.stdout.readline():
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a log line on the wrong stream
                    return msgspec.json.decode(line, type=Message)
        except ValueError:
            raise ReeveError(
                "resource_exhausted", f"The agent sent a message of over {LONGEST_LINE >> 20} MiB."
            ) from None
        await self._child.wait(GRACE_SECONDS)
        raise Exited(self._child.ending or "it closed its output.")

    def meanwhile(self, work: Coroutine[Any, Any, None]) -> None:
        """For a reply that takes time, during which the program still has to be heard."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def dismiss(self) -> None:
        """It saves its conversation when its input ends."""
        assert self._child.stdin
        self._child.stdin.close()
        await self._child.wait(SAVING_SECONDS)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
