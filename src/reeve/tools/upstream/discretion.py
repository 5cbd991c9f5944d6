"""Keeping an entry's values out of what is said about its server, which may have echoed them."""

from collections.abc import Iterable

_SHORTEST = 6  # a shorter word hides nothing, and taking it out would garble the rest


def without(values: Iterable[str], text: str) -> str:
    """Each word counts alone too, as in `Bearer TOKEN`, `--key=VALUE` and a value of several lines."""
    pieces = {piece for value in values for piece in (value, *value.split(), *value.split("=", 1)[1:])}
    for piece in sorted(pieces, key=len, reverse=True):
        if len(piece) >= _SHORTEST:
            text = text.replace(piece, "[hidden]")
    return text
