"""Finding secrets that are not known yet.

One pass of short triggers over each piece of the text picks the finders worth running there, so ordinary text costs
that pass alone, and a pattern is compiled only once it may match.
"""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import re2

from reeve.secrets import assignments, commands, pem, rules, strays, structure, tabular
from reeve.secrets.spans import Span, byte_options, line_end

_PIECE = 2048


class _Finder(NamedTuple):
    trigger: bytes
    find: Callable[[bytes, int, int], Iterator[Span]]
    joins: int = 0  # a finder that reads far around its range gets ranges this close as one


@cache
def _finders() -> tuple[list[_Finder], Any]:
    """The most telling come first, since the first to find a value gives it its kind."""
    finders = [
        _Finder(pem.TRIGGER, pem.find),
        *(_Finder(rule.trigger, rule.by_format) for rule in rules.load("vendors.txt")),
        _Finder(assignments.TRIGGER, assignments.find),
        *(_Finder(rule.trigger, rule.by_dialect) for rule in rules.load("dialects.txt")),
        _Finder(structure.DOCUMENT_TRIGGER, structure.in_documents, 2 * structure.DOCUMENT_MARGIN),
        _Finder(structure.PAIR_TRIGGER, structure.in_pairs),
        _Finder(structure.LISTING_TRIGGER, structure.in_listings),
        _Finder(tabular.COLUMN_TRIGGER, tabular.in_columns),
        _Finder(tabular.COOKIE_TRIGGER, tabular.in_cookies),
        _Finder(commands.TRIGGER, partial(commands.find, partial(detect, joined=True)), joins=2 * _PIECE),
        _Finder(strays.MIXED_TRIGGER, strays.in_mixed_case),
        _Finder(strays.SUBJECT, strays.in_one_case),
    ]
    options = byte_options()
    options.max_mem = 16 << 20
    triggers = re2.Set.SearchSet(options)
    for finder in finders:
        triggers.Add(finder.trigger)
    triggers.Compile()
    return finders, triggers


def detect(data: bytes, *, joined: bool = False) -> Iterator[Span]:
    """Spans that hold secrets. They may overlap. A command line that was `joined` is not joined again."""
    finders, triggers = _finders()
    if data.startswith(BOM_UTF8):
        data = b"\n" * len(BOM_UTF8) + data[len(BOM_UTF8) :]
    ranges: dict[int, list[list[int]]] = {}
    start = 0
    while start < len(data):
        end = line_end(data, start + _PIECE)
        for index in triggers.Match(data[start:end]) or ():
            found = ranges.setdefault(index, [])
            if found and start - found[-1][1] <= finders[index].joins:
                found[-1][1] = end
            else:
                found.append([start, end])
        start = end
    for index in sorted(ranges):
        if joined and finders[index].trigger == commands.TRIGGER:
            continue
        for start, end in ranges[index]:
            yield from finders[index].find(data, start, end)
