"""Lines of JSON-RPC, as the SDK's connection takes them. Its own transport bounds nothing, and logs what is odd."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

LONGEST_LINE = 16 << 20
MAX_STRAY_LINES = 1000  # in a row; a banner or a log line on the wrong stream is common, and is skipped
MAX_MESSAGES = 1_000_000
MAX_UNANSWERED = 256
Notified = Callable[[str, Any], Awaitable[None]]


class Lines:
    """Each notification is dealt with before the next line is read, so they keep their order and cannot pile up."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, notified: Notified | None) -> None:
        self._reader, self._writer, self._notified = reader, writer, notified
        self._unanswered = 0
        self.received, self.stray = 0, 0
        self.fault = ""  # why it stopped reading, if the peer is to blame

    async def send(self, message: dict[str, Any]) -> None:
        with suppress(OSError):  # the reader sees the peer go
            self._writer.write(b"" if self._writer.is_closing() else json.dumps(message).encode() + b"\n")
            await self._writer.drain()
        self._unanswered -= "method" not in message

    async def receive(self) -> dict[str, Any] | None:
        while message := await self._next():
            if "id" in message:
                self._unanswered += "method" in message
                return message
            if self._notified:
                await self._notified(message["method"], message.get("params"))
        return None

    async def close(self) -> None:
        """The streams are their owner's to close."""

    async def _next(self) -> dict[str, Any] | None:
        while not (fault := self._excess()):
            try:
                line = await self._reader.readline()
            except ValueError:
                fault = f"it sent a message of more than {LONGEST_LINE >> 20} MiB."
                break
            except OSError:
                break
            if not line:
                break
            if message := _parse(line):
                self.received, self.stray = self.received + 1, 0
                if not self.received % 100:
                    await asyncio.sleep(0)  # reading what is buffered lets no other turn run
                return message
            self.stray += 1
        self.fault = fault
        return None

    def _excess(self) -> str:
        if self.stray > MAX_STRAY_LINES:
            return "what it writes on standard output is not ACP."
        if self._unanswered > MAX_UNANSWERED:
            return f"it made over {MAX_UNANSWERED} requests at once."
        return f"it sent over {MAX_MESSAGES:,} messages." if self.received > MAX_MESSAGES else ""


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict):
        return None
    if "method" in message:
        return message if isinstance(message["method"], str) else None
    return message if "id" in message and ("result" in message or isinstance(message.get("error"), dict)) else None
