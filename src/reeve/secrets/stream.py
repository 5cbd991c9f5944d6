"""Redacting a text a block at a time, with context on both sides.

Where a block ends depends on the text alone, never on how it arrived, so every chunking gives the same output.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from reeve.secrets.spans import character_start, to_bytes, to_text

BLOCK = 1 << 20
CONTEXT = 64 << 10


class Window(NamedTuple):
    data: bytes
    start: int  # the block, which is what gets replaced
    end: int
    continues: bool  # whether `data` was cut from a longer text
    mid_secret: bool  # whether the block begins inside a secret that outran the window before


class Stream:
    """Text in, redacted text out. It holds back at most a block and its context."""

    def __init__(self, replacements: Callable[[Window], Iterable[tuple[int, int, str]]], before: str = "") -> None:
        self._replacements = replacements
        self._buffer = bytearray(to_bytes(before[-CONTEXT:]))
        self._done = len(self._buffer)
        self._mid_secret = False

    def feed(self, text: str) -> str:
        parts = []
        for start in range(0, len(text), CONTEXT):
            self._buffer += to_bytes(text[start : start + CONTEXT])
            while len(self._buffer) > (limit := self._done + BLOCK + CONTEXT):
                cut = character_start(self._buffer, self._done + BLOCK)
                parts.append(self._release(cut, character_start(self._buffer, limit), continues=True))
        return "".join(parts)

    def flush(self) -> str:
        """Release the complete lines now, for a live source that has gone quiet. Later text cannot inform them."""
        cut = self._buffer.rfind(b"\n") + 1
        return self._release(cut, cut)

    def finish(self, *, after: str = "") -> str:
        cut = len(self._buffer)
        self._buffer += to_bytes(after[:CONTEXT])
        return self._release(cut, len(self._buffer))

    def _release(self, cut: int, limit: int, *, continues: bool = False) -> str:
        """Redact up to `cut`, or to the end of a secret that crosses it, judging by the text up to `limit`."""
        if cut <= self._done:
            return ""
        data, position = bytes(self._buffer[:limit]), self._done
        parts: list[bytes] = []
        for start, end, placeholder in self._replacements(Window(data, position, cut, continues, self._mid_secret)):
            parts += data[position:start], placeholder.encode()
            position = end
        parts.append(data[position:cut])
        self._mid_secret = continues and position == limit
        position = max(position, cut)
        dropped = character_start(data, max(0, position - CONTEXT))
        del self._buffer[:dropped]
        self._done = position - dropped
        return to_text(b"".join(parts))
