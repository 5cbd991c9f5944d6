"""Command lines that are spread out, put back on one line so that the dialects can read them."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from reeve.secrets.spans import Span, anchored, line_end, line_start, linear

TRIGGER = rb"""\\\r?\n|["'],\s*["']-|(?m:^ *- ["']?-)|argc="""

_REACH = 1 << 10
_STRING = rb"""(?:"[^"\n]*"|'[^'\n]*')"""
# What holds the command, and a part of it.
_LAYOUTS = (
    (rb"(?:[^\n]*\\\r?\n)+[^\n]*", rb"(?m)^[ \t]*+([^\r\n]*[^\s\\])"),
    (rb"\[(?:\s*" + _STRING + rb",)+\s*" + _STRING, rb""""([^"\n]*+)"|'([^'\n]*+)'"""),
    (rb"(?m)(?:^ *(?:- [^\n]*|args:\r?)(?:\n|$)){2,}", rb"""(?m)^ *+- ["']?([^\r\n]*[^\s"'])"""),
    (rb"argc=[^\n]*", rb'="([^"]*+)"'),
)


def find(read: Callable[[bytes], Iterator[Span]], data: bytes, start: int, end: int) -> Iterator[Span]:
    """What `read` finds in continued lines, in lists of arguments and in audit records."""
    start, end = line_start(data, max(0, start - _REACH), _REACH), line_end(data, end + _REACH)
    for layout, part in _LAYOUTS:
        for command in linear(layout).finditer(data, start, end):
            places = [found.span(found.lastindex or 0) for found in anchored(part).finditer(data, *command.span())]
            line = b" ".join(data[first:last] for first, last in places)
            if b" -" not in line:
                continue
            offsets = [0, *accumulate(last - first + 1 for first, last in places)]
            for span in read(line):
                index = bisect_right(offsets, span.start) - 1
                if span.end < offsets[index + 1]:
                    shift = places[index][0] - offsets[index]
                    yield Span(span.start + shift, span.end + shift, span.kind)
