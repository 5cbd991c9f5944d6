"""Finding thousands of known values, and their encodings, in one pass and with nothing to compile.

The text is folded first (no white space, one letter case, one base64 alphabet), so that wrapping and dialect do not
matter. It is then read as machine words. Wherever a needle of 2w-1 bytes lies, it covers one aligned word of w bytes,
so a set of w words for each needle finds them all while looking at each word of the text once.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, compress, count
from struct import Struct as Layout
from struct import calcsize
from typing import Literal, NamedTuple

from reeve.secrets.encodings import base64_cores, escapings, raw_bytes
from reeve.secrets.spans import Span, anchored, to_bytes

_SPACE = b" \t\r\n"
_FOLD = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ-_", b"abcdefghijklmnopqrstuvwxyz+/")
_DISTINCT = 16  # a shorter value could turn up by chance once folded, so it has to match exactly
_SHORTEST_ENCODING = 7
_FEW = 12  # searching for this many needles one by one costs less than another pass over the words
_BATCH = 256
_STRIDE = 2048


class _Needle(NamedTuple):
    folded: bytes
    kind: str
    placeholder: str
    exact: bytes = b""  # the unfolded form, of a needle that is the value or an escaping of it
    shares: tuple[bool, bool] | None = None  # of base64: whether the characters on either side hold bits of the value


def _fold(data: bytes) -> bytes:
    return data.translate(_FOLD, _SPACE)


class _Words:
    """The needles that are found by words of one width."""

    def __init__(self, code: Literal["I", "Q"]) -> None:
        self._code: Literal["I", "Q"] = code
        self._width = calcsize(code)
        self.shortest = 2 * self._width - 1
        # In an anchor repeated w times, every other word is the anchor's word one byte further on.
        self._shifts = Layout("=" + f"{self._width}x".join(code * self._width))
        self._words: set[int] = set()
        self._anchors: dict[bytes, list[tuple[int, _Needle]]] = {}

    def add(self, needle: _Needle) -> None:
        # Values often begin or end alike, so anchor on a part that no other needle uses.
        room = len(needle.folded) - self.shortest
        for offset in (room // 2, room, 0, room // 4, room * 3 // 4):
            anchor = needle.folded[offset : offset + self.shortest]
            if anchor not in self._anchors:
                break
        self._anchors.setdefault(anchor, []).append((offset, needle))
        self._words.update(self._shifts.unpack(anchor * self._width))

    def search(self, folded: bytes) -> Iterator[tuple[int, _Needle]]:
        for position in self._candidates(folded):
            for start in range(max(0, position - self._width + 1), position + 1):
                for offset, needle in self._anchors.get(folded[start : start + self.shortest], ()):
                    if start >= offset and folded.startswith(needle.folded, start - offset):
                        yield start - offset, needle

    def _candidates(self, folded: bytes) -> Iterator[int]:
        if not self._words:
            return
        words = memoryview(folded)[: len(folded) - len(folded) % self._width].cast(self._code)
        for first in range(0, len(words), _BATCH):
            batch = words[first : first + _BATCH]
            if not self._words.isdisjoint(batch):
                yield from compress(count(first * self._width, self._width), map(self._words.__contains__, batch))


class Known:
    """The values that are hidden wherever they appear."""

    def __init__(self) -> None:
        self._added: set[str] = set()
        self._waiting: list[tuple[str, str, str]] = []
        self._long, self._short = _Words("Q"), _Words("I")
        self._few: list[_Needle] = []

    def add(self, value: str, kind: str, placeholder: str) -> None:
        if placeholder not in self._added and value.strip():
            self._added.add(placeholder)
            self._waiting.append((value, kind, placeholder))

    def find(self, data: bytes) -> list[Span]:
        if not self._added:
            return []
        while self._waiting:
            for needle in _needles(*self._waiting.pop()):
                self._index(needle)
        blocks = [_fold(data[start : start + _STRIDE]) for start in range(0, len(data), _STRIDE)]
        folded = b"".join(blocks)
        hits = [*self._long.search(folded), *self._short.search(folded)]
        for needle in self._few:
            start = folded.find(needle.folded)
            while start >= 0:
                hits.append((start, needle))
                start = folded.find(needle.folded, start + 1)
        if not hits:
            return []
        offsets = _Offsets(data, blocks)
        spans = (
            _span(data, offsets.unfold(start), offsets.unfold(start + len(needle.folded) - 1) + 1, needle)
            for start, needle in hits
        )
        return [span for span in spans if span]

    def _index(self, needle: _Needle) -> None:
        if len(needle.folded) >= self._long.shortest:
            self._long.add(needle)
        elif len(needle.folded) < self._short.shortest or len(self._few) < _FEW:
            self._few.append(needle)
        else:
            self._short.add(needle)


def _needles(value: str, kind: str, placeholder: str) -> Iterator[_Needle]:
    for form in (value, *escapings(value)):
        exact = to_bytes(form)
        yield _Needle(_fold(exact), kind, placeholder, exact)
    raw = raw_bytes(value.strip())
    if 2 * len(raw) >= _SHORTEST_ENCODING:
        yield _Needle(raw.hex().encode(), kind, placeholder)
    for core, before, after in base64_cores(raw):
        if len(core) >= _SHORTEST_ENCODING:
            yield _Needle(_fold(core), kind, placeholder, shares=(before, after))


def _span(data: bytes, start: int, end: int, needle: _Needle) -> Span | None:
    if needle.exact:
        margin = len(needle.exact) - len(needle.exact.lstrip(_SPACE))
        if start >= margin and data.startswith(needle.exact, start - margin):
            start, end = start - margin, start - margin + len(needle.exact)
        elif len(needle.folded) < _DISTINCT and data[start:end].lower().split() != needle.exact.lower().split():
            return None
    elif needle.shares:
        before, after = needle.shares
        if before and start and anchored(rb"[\w+/-]").match(data, start - 1):
            start -= 1
        if tail := anchored(rb"[\w+/-]{0,3}==?|[\w+/-]" if after else rb"[\w+/-]{2,3}==?").match(data, end):
            end = tail.end()
    return Span(start, end, needle.kind, needle.placeholder)


class _Offsets:
    """Maps places in the folded text back to the text."""

    def __init__(self, data: bytes, blocks: list[bytes]) -> None:
        self._data = data
        self._before = list(accumulate(map(len, blocks), initial=0))

    def unfold(self, index: int) -> int:
        block = bisect_right(self._before, index) - 1
        position, missing = block * _STRIDE, index - self._before[block] + 1
        while missing:
            step = missing
            missing -= len(_fold(self._data[position : position + step]))
            position += step
        return position - 1
