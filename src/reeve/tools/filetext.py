"""Between a file's bytes and the text that a model reads and writes."""

import re
import stat
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice

from reeve.core.errors import ReeveError
from reeve.hosts.shell import to_bytes

MAX_BYTES = 64 << 20  # of a file that is edited, before and after
_LF, _CRLF = b"\n", b"\r\n"
_KINDS = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symbolic link",
    stat.S_IFIFO: "FIFO",
    stat.S_IFSOCK: "socket",
}


def kind(mode: int) -> str:
    return _KINDS.get(stat.S_IFMT(mode), "device")


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def decode(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:8192]


def rewritten(data: bytes, content: str) -> bytes:
    """`content` with the BOM and the CRLF endings of the `data` that it replaces."""
    new = to_bytes(content)
    if is_binary(data):
        return new
    if "\ufffd" in content and "\ufffd".encode() not in data and "\ufffd" in decode(data):
        raise ReeveError(
            "invalid_argument",
            "The file has bytes that are not UTF-8, and `content` has \ufffd in their place. "
            "Use edit_file on the text around them, which leaves them as they are.",
        )
    bom = BOM_UTF8 if data.startswith(BOM_UTF8) else b""
    new = new.removeprefix(bom)
    if crlf := data.count(_CRLF):
        usual = _CRLF if crlf * 2 >= data.count(_LF) else _LF
        new = _with_endings(new.replace(_CRLF, _LF), data.removeprefix(bom), usual)
    return bom + new


def spliced(data: bytes, old: str, new: str, *, every: bool) -> bytes:
    """`data` with `old` replaced, whichever way its lines end, and every other byte as it was."""
    flat, wanted, given = (text.replace(_CRLF, _LF) for text in (data, to_bytes(old), to_bytes(new)))
    _check_matches(flat, wanted, every=every)
    if len(data) + flat.count(wanted) * (len(given) - len(wanted)) > MAX_BYTES:
        raise ReeveError("resource_exhausted", f"The edit would make the file larger than {MAX_BYTES >> 20} MiB.")
    if len(flat) == len(data):
        return data.replace(wanted, given)
    # Where in `flat` the line ends are that lost a CR.
    shortened = [found.start() - number for number, found in enumerate(re.finditer(_CRLF, data))]
    result, done, line_end, last_end = bytearray(), 0, -1, data.rfind(_LF)
    for position in _positions(flat, wanted):
        start, end = (index + bisect_left(shortened, index) for index in (position, position + len(wanted)))
        if line_end < start:
            line_end = data.find(_LF, min(start, last_end))
        usual = _CRLF if data.endswith(_CRLF, 0, line_end + 1) else _LF
        result += data[done:start] + _with_endings(given, data[start:end], usual)
        done = end
    return bytes(result + data[done:])


def _with_endings(text: bytes, replaced: bytes, usual: bytes) -> bytes:
    """A line that was in `replaced` ends as it did there, so that a file with mixed endings shows no other change."""
    endings: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    crlf = replaced.count(_CRLF)
    if crlf == (replaced.count(_LF) if usual == _CRLF else 0):
        return text.replace(_LF, usual)
    for line in replaced.split(_LF)[:-1]:
        endings[line.removesuffix(b"\r")].append(_CRLF if line.endswith(b"\r") else _LF)
    *lines, rest = text.split(_LF)
    return b"".join(line + (known.popleft() if (known := endings.get(line)) else usual) for line in lines) + rest


def _positions(data: bytes, wanted: bytes, *, overlapping: bool = False) -> Iterator[int]:
    position = data.find(wanted)
    while position >= 0:
        yield position
        position = data.find(wanted, position + (1 if overlapping else len(wanted)))


def _check_matches(data: bytes, wanted: bytes, *, every: bool) -> None:
    """The messages give line numbers and never the file's text, which nothing has judged readable."""
    first = list(islice(_positions(data, wanted, overlapping=True), 5))
    if len(first) > 1 and not every:
        lines = ", ".join(dict.fromkeys(str(data.count(_LF, 0, position) + 1) for position in first))
        raise ReeveError(
            "failed_precondition",
            f"`old` occurs {max(data.count(wanted), len(first)):,} times (first on lines {lines}). "
            "Include more of the text around it, or set `all` to replace every one.",
        )
    if first:
        return
    bare, bare_wanted = data.translate(None, b" \t"), wanted.translate(None, b" \t").strip()
    if "\ufffd".encode() in wanted:
        advice = "\ufffd stands for bytes that are not UTF-8: choose text before or after it."
    elif bare_wanted and (position := bare.find(bare_wanted)) >= 0:
        advice = f"Line {bare.count(_LF, 0, position) + 1} differs from it only in white space: copy that exactly."
    else:
        advice = "Read the file again, and copy the text exactly."
    raise ReeveError("not_found", f"`old` is not in the file. {advice}")
