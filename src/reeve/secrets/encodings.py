"""The usual ways in which a value is rewritten on its way through tools."""

import binascii
import re
from collections.abc import Iterator


def raw_bytes(value: str) -> bytes:
    """The bytes that a program would see."""
    try:
        return value.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        return value.encode("utf-8", "surrogatepass")


def base64_cores(raw: bytes) -> Iterator[tuple[bytes, bool, bool]]:
    """For each alignment, the characters that `raw` alone decides, and whether it shares one before and after."""
    for shift, skip in enumerate((0, 2, 3)):
        whole, spare = divmod((shift + len(raw)) * 8, 6)
        yield binascii.b2a_base64(bytes(shift) + raw)[skip:whole], shift > 0, spare > 0


def from_base64(data: bytes) -> str | None:
    """The text that `data` encodes, if it is text."""
    try:
        text = binascii.a2b_base64(data + b"=" * (-len(data) % 4), strict_mode=True).decode()
    except ValueError:
        return None
    return text if "".join(text.split()).isprintable() else None


def ansi_c(value: str) -> str:
    """The inside of a `$'...'` word for `value`, on one line."""
    return re.sub(
        r"[^ -&(-\[\]-~]",
        lambda match: _NAMED.get(match[0]) or "".join(f"\\{byte:03o}" for byte in raw_bytes(match[0])),
        value,
    )


_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\", "'": r"\'"}
_ESCAPED_BY_GO = str.maketrans({"<": r"\u003c", ">": r"\u003e", "&": r"\u0026"})
_XML = str.maketrans({"<": "&lt;", ">": "&gt;", "&": "&amp;", '"': "&quot;"})


def escapings(value: str) -> set[str]:
    """`value` as URLs, JSON, XML, SQL and shells spell it, where that differs from the value."""
    if not re.search(r"[^A-Za-z0-9_.-]", value):
        return set()
    import json
    from urllib.parse import quote, quote_plus

    raw = raw_bytes(value)
    in_json = json.dumps(value)[1:-1]
    in_utf8_json = json.dumps(value, ensure_ascii=False)[1:-1]
    return {
        quote(raw, safe=""),
        quote(raw, safe="/"),
        quote(raw, safe="!*'()"),
        quote_plus(raw),
        in_json,
        in_json.replace("/", r"\/"),
        json.dumps(in_json)[1:-1],
        in_utf8_json,
        in_utf8_json.translate(_ESCAPED_BY_GO),
        value.translate(_XML),
        value.replace("'", "''"),
        value.replace("'", r"'\''"),
        value.replace("'", "'\"'\"'"),
        re.sub(r'["$`\\]', r"\\\g<0>", value),
        re.sub(r"""[ !"$&'()*,;<>?[\\\]^`{|}]""", r"\\\g<0>", value),
        ansi_c(value),
    } - {value}
