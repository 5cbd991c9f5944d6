"""Lines of JSON on standard input and output, as the SDK's connection takes them.

The SDK's own transport reads a line of any length, needs both ends to be pipes, and stops at some malformed messages.
"""

import asyncio
import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from reeve.acp.errors import INVALID_REQUEST, PARSE_ERROR, rpc_error
from reeve.control.operation import MAX_REQUEST_BYTES
from reeve.core.errors import ErrorKind, ReeveError

T = TypeVar("T")
MAX_UNANSWERED = 256
LAST_ANSWERS_S = 1.0  # how long requests that came just before the end of input have to be answered


class Stdio:
    def __init__(self) -> None:
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(2, 1)  # whatever else prints, here or in a library, cannot corrupt the protocol
        self._reader, self._writer = _Worker(), _Worker()
        self._unanswered, self._all_answered = 0, asyncio.Event()
        self.broken = asyncio.Event()

    async def send(self, message: dict[str, Any]) -> None:
        await self._write(message)
        if "method" not in message:
            self._unanswered -= 1
            if not self._unanswered:
                self._all_answered.set()

    async def receive(self) -> dict[str, Any] | None:
        with suppress(OSError):
            while line := await self._reader.do(self._read_line):
                if message := await self._admit(line):
                    return message
        if self._unanswered:
            self._all_answered.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_answered.wait(), LAST_ANSWERS_S)
        return None

    async def close(self) -> None:
        """Both streams end with the process."""

    async def _admit(self, line: bytes) -> dict[str, Any] | None:
        if len(line) > MAX_REQUEST_BYTES:
            await self._refuse(
                INVALID_REQUEST, f"A message is over {MAX_REQUEST_BYTES >> 20} MiB.", "resource_exhausted"
            )
            return None
        try:
            message = json.loads(line.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            if line.strip():
                await self._refuse(PARSE_ERROR, "A line is not JSON in UTF-8. Send one message on each line.")
            return None
        if not _is_message(message):
            await self._refuse(INVALID_REQUEST, "A line is not one JSON-RPC request, notification or response.")
            return None
        if "method" in message and "id" in message:
            if self._unanswered >= MAX_UNANSWERED:
                said = f"{MAX_UNANSWERED} requests are under way. Wait for an answer."
                await self._refuse(INVALID_REQUEST, said, "resource_exhausted", message["id"])
                return None
            self._unanswered += 1
        return dict(message)

    async def _refuse(self, code: int, said: str, kind: ErrorKind = "invalid_argument", request: object = None) -> None:
        error = rpc_error(ReeveError(kind, said), code=code)
        await self._write({"jsonrpc": "2.0", "id": request, "error": error.to_error_obj()})

    def _read_line(self) -> bytes:
        """Of a line that is too long, only enough to show that it is."""
        line = rest = self._input.readline(MAX_REQUEST_BYTES + 1)
        while rest and not rest.endswith(b"\n"):
            rest = self._input.readline(1 << 16)
        return line

    async def _write(self, message: dict[str, Any]) -> None:
        def write() -> None:
            left = memoryview(line)
            while left:
                left = left[os.write(self._output, left) :]

        line = json.dumps(message, separators=(",", ":")).encode() + b"\n"
        try:
            await self._writer.do(write)
        except OSError:
            self.broken.set()


def _is_message(message: Any) -> bool:
    if not isinstance(message, dict) or type(message.get("id")) not in (str, int, type(None)):
        return False
    if "method" in message:
        return isinstance(message["method"], str)
    return "id" in message and ("result" in message or isinstance(message.get("error"), dict))


class _Worker:
    """Does blocking work in order. Unlike an executor's thread, it does not hold up the exit while it is blocked."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    async def do(self, job: Callable[[], T]) -> T:
        self._jobs.put((job, outcome := Future[T]()))
        return await asyncio.wrap_future(outcome)

    def _run(self) -> None:
        while True:
            job, outcome = self._jobs.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except OSError as error:
                    outcome.set_exception(error)
