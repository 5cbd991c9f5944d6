"""The rules kept as data: vendors' formats, and the dialects of programs and files."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from reeve.secrets.assignments import LINE_PREFIX
from reeve.secrets.names import HINT, holds_secret
from reeve.secrets.spans import Span, line_end, linear
from reeve.secrets.values import is_generated, is_literal, is_unusual, is_wordy

_SHORTHANDS = {
    rb"\h": rb"[0-9a-fA-F]",
    rb"\a": rb"[A-Za-z0-9]",
    rb"\u": rb"[\w-]",
    rb"\v": rb"""("[^"\n]+"|'[^'\n]+'|[^\s"'`]*[^\s"'`;,\\])""",
    rb"\k": rb"(?:[\w.-]*" + HINT + rb"[\w.-]*)",
    rb"\l": rb"^" + LINE_PREFIX,
}
_TESTS: dict[str, Callable[[bytes], bool]] = {"password": is_literal, "token": is_unusual, "secret": is_generated}
_WORD_START = rb"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|\x1b\[[\d;]*m)"


class Rule(NamedTuple):
    kind: str
    trigger: bytes
    pattern: bytes
    template: str

    def by_format(self, data: bytes, start: int, end: int) -> Iterator[Span]:
        pattern = linear(_WORD_START + b"(" + _expanded(self.pattern) + b")")
        for match in pattern.finditer(data, start, end):
            first, last = match.span(pattern.groups)
            tail = data[max(first, last - 24) : last]
            # Documentation fills a format with one repeated character, or with words.
            if len(set(tail)) > 4 and b"EXAMPLE" not in tail and not (len(tail) == 24 and _is_words(data[first:last])):
                yield Span(first, last, self.kind)

    def by_dialect(self, data: bytes, start: int, end: int) -> Iterator[Span]:
        pattern = linear(b"(?m)" + _expanded(self.pattern))
        key = pattern.groupindex.get(b"key")
        for match in pattern.finditer(data, start, line_end(data, end)):  # a value may be on the next line
            first, last = max(match.span(group) for group in range(1, pattern.groups + 1) if group != key)
            quoted = data[first] in b"\"'" and data[last - 1] == data[first]
            first, last = first + quoted, last - quoted
            value = data[first:last]
            if key:
                # White space is weak evidence of an assignment: `--password string`, `password required`.
                is_sure = quoted or ((not is_wordy(value) or value[-1:].isdigit()) and b"=" not in value.rstrip(b"="))
                if is_sure and (found := holds_secret(match[key], value)):
                    yield Span(first, last, found.value)
            elif _TESTS[self.kind](value):
                yield Span(first, last, self.kind)


def load(name: str) -> list[Rule]:
    text = re.sub(rb"(?m)^#.*\n", b"", Path(__file__).with_name(name).read_bytes())
    entries = (re.split(rb"\s{2,}", entry.strip(), maxsplit=3) for entry in re.split(rb"\n(?=\S)", text.strip()))
    return [
        Rule(kind.decode(), _expanded(trigger), pattern, sample.decode()) for kind, trigger, pattern, sample in entries
    ]


def _expanded(pattern: bytes) -> bytes:
    return re.sub(rb"\\.", lambda escape: _SHORTHANDS.get(escape[0], escape[0]), pattern)


def _is_words(value: bytes) -> bool:
    return is_wordy(value) and len(re.findall(rb"[A-Za-z][a-z]{3}", value)) > 3
