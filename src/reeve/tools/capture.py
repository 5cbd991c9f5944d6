"""A command's output as text, with nothing left at a cut that could be part of a secret."""

import re

from reeve.hosts.host import Capture

_LINE_END = re.compile(rb"[\n\r\0]")
_KEY_MARK = re.compile(rb"---- ?(BEGIN|END) [A-Z0-9 ]{0,40}KEY(?: BLOCK)? ?----")
_LONGEST_KEY = 256 << 10  # a mark further from the cut than this is a stray one


def capture_text(capture: Capture, *, complete: bool = True) -> str:
    """Redaction knows a whole token or key, but not half of one. Output that is not `complete` ends in a cut."""
    if complete and not capture.gap:
        return (capture.head + capture.tail).decode(errors="replace")
    head, tail = _whole_head(capture.head), _whole_tail(capture.tail)
    missing = len(capture.head) + capture.gap + len(capture.tail) - len(head) - len(tail)
    note = f"[... {missing:,} bytes left out ...]\n" if missing else ""
    return head.decode(errors="replace") + note + tail.decode(errors="replace")


def _whole_head(head: bytes) -> bytes:
    end = _line_start(head, len(head))
    # Last mark first, because the line on which one key begins may be the line on which another ends.
    for mark in reversed(list(_KEY_MARK.finditer(head, max(0, end - _LONGEST_KEY), end))):
        if mark.start() < end:
            if mark[1] == b"END":
                break
            end = _line_start(head, mark.start())
    return head[:end]


def _whole_tail(tail: bytes) -> bytes:
    start = _next_line(tail, 0)
    for mark in _KEY_MARK.finditer(tail, start, start + _LONGEST_KEY):
        if mark.start() >= start:
            if mark[1] == b"BEGIN":
                break
            start = _next_line(tail, mark.end())
    return tail[start:]


def _line_start(data: bytes, position: int) -> int:
    return max(data.rfind(end, 0, position) for end in b"\n\r\0") + 1


def _next_line(data: bytes, position: int) -> int:
    found = _LINE_END.search(data, position)
    return found.end() if found else len(data)
