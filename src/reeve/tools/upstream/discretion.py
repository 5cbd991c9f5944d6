"""Keeping an entry's values out of what is said about its server, which may have echoed them."""

from collections.abc import Iterable

_SHORTEST = 6  # a shorter word hides nothing, and taking it out would garble the rest


def without(values: Iterable[str], text: str) -> str:
    """The end of `Bearer TOKEN` or `--key=VALUE` counts alone too, as does each line of a value."""
    lines = [line.strip() for value in values for line in value.splitlines()]
    pieces = {piece for line in lines for piece in (line, line.rpartition(" ")[2], line.partition("=")[2])}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _SHORTEST and not piece.startswith("--"):  # redaction goes by flags and by a key's marks
            text = text.replace(piece, "[hidden]")
    return text
