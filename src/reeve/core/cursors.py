"""Places in a list. A cursor rests on stored values alone, so it works in any process and after a restart."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from reeve.core.errors import ReeveError

T = TypeVar("T")
Position = tuple[str, str]
PAGE, MAX_PAGE = 50, 1000
_VERSION = 1


def position(listing: str, cursor: str | None, start: Position) -> Position:
    if cursor is None:
        return start
    try:
        version, made_for, found = msgspec.msgpack.decode(bytes.fromhex(cursor), type=tuple[int, str, Position])
        if (version, made_for) == (_VERSION, listing):
            return found
    except (ValueError, msgspec.DecodeError):
        pass
    raise ReeveError("invalid_argument", "That cursor did not come from this list. Start again without one.")


def page(listing: str, found: Sequence[T], limit: int, place: Callable[[T], Position]) -> tuple[list[T], str | None]:
    """The page and the cursor of the next. Look for one item more than `limit`, to learn whether there is a next."""
    cursor = msgspec.msgpack.encode((_VERSION, listing, place(found[limit - 1]))).hex() if len(found) > limit else None
    return list(found[:limit]), cursor
