"""Secrets in rows: a column headed `password`, and the cookies of a header."""

from collections.abc import Iterator

from reeve.secrets.names import Claim, claim, holds_secret
from reeve.secrets.spans import Span, anchored, linear
from reeve.secrets.values import is_generated, is_unusual

_HEADING = rb"(?i:password|passwd|secret|token|(?:api|access|secret)[ _]?key|authentication_string)"
COLUMN_TRIGGER = _HEADING + rb"(?: +\||[,\t|]|  |[ \r]*\n)"
COOKIE_TRIGGER = rb"(?i:cookie)\\?[\"']?:|--cookie | -b "

_SEPARATORS = (b"|", b",", b"\t")
_TRACKING = rb"(?i)_g|_fb|utm|path$|domain$|expires$|lang|locale|theme|awsalb|__cf|route$|.*consent"


def in_columns(data: bytes, start: int, end: int) -> Iterator[Span]:
    covered = 0
    for header in linear(rb"(?m)^[ |\t]*(?:[\w\"][\w |,\t\"-]*)?" + _HEADING + rb"[\w |,\t\"-]*\r?\n").finditer(
        data, start, end
    ):
        if header.start() < covered or len(header[0]) > 1000:
            continue
        separator = next((mark for mark in _SEPARATORS if mark in header[0]), b"")
        names = [data[first:last] for first, last in _cells(data, header.start(), header.end(), separator)]
        columns = [index for index, name in enumerate(names) if claim(name) in (Claim.PASSWORD, Claim.TOKEN)]
        is_code = separator == b"," and (header[0].startswith((b" ", b"\t")) or not all(names))
        if is_code or len(names) < 2 or not columns or any(name.count(b" ") > 3 for name in names):
            continue
        for row in anchored(rb"[^\n]*+\n|[^\n]++").finditer(data, header.end()):
            if anchored(rb"[-+=| ]++\r?\n").match(row[0]):
                continue
            cells = _cells(data, *row.span(), separator)
            if len(cells) != len(names):
                break
            covered = row.end()
            for index in columns:
                value = data[slice(*cells[index])]
                if is_generated(value, 8) and (found := holds_secret(names[index], value)):
                    yield Span(*cells[index], found.value)


def _cells(data: bytes, start: int, end: int, separator: bytes) -> list[tuple[int, int]]:
    if not separator:
        return [cell.span() for cell in anchored(rb"\S++(?: \S++)*+").finditer(data, start, end)]
    cells = []
    for cell in data[start:end].split(separator):
        first = start + len(cell) - len(cell.lstrip(b' "'))
        cells.append((first, first + len(cell.strip(b' "\r\n'))))
        start += len(cell) + 1
    return cells


def in_cookies(data: bytes, start: int, end: int) -> Iterator[Span]:
    header = rb"""(?:(?i:cookie)\\?["']?: ?\[?|--cookie |curl [^\n]*?-b )\\?["']?((?:="[\w.+/=%-]+"|[^\n"'\\])+)"""
    for match in linear(header).finditer(data, start, end):
        for cookie in anchored(rb"(?<![^\s;\"':\[])([\w.-]++)=\"?([^\s;,\"]++)").finditer(data, *match.span(1)):
            name, value = cookie.groups()
            telling = anchored(rb"(?i)sess|sid|auth|token|jwt|remember|login").search(name)
            if is_unusual(value) if telling else is_generated(value, 20) and not anchored(_TRACKING).match(name):
                yield Span(*cookie.span(2), "cookie")
