"""Moments and durations as Reeve stores them and as people type them."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta

from reeve.core.errors import ConfigError

DURATION = r"^(\d{1,8}(?:\.\d+)?) ?([smhdwSMHDW]?)$"
Duration = Annotated[float, Meta(gt=0)] | Annotated[str, Meta(pattern=DURATION)]
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_LONGEST = 100 * 365 * 86400


def stamp(moment: datetime) -> str:
    """RFC 3339 in UTC at a fixed width, so that stamps sort as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def now(plus_seconds: float = 0) -> str:
    return stamp(datetime.now(UTC) + timedelta(seconds=plus_seconds))


def seconds(duration: str | float) -> float:
    """The length of `90`, `"90s"`, `"15m"`, `"2h"`, `"30d"` or `"1w"`."""
    if isinstance(duration, str):
        if not (match := re.match(DURATION, duration.strip())):
            raise ConfigError(f"{duration!r} is not a duration. Write it like 90s, 15m, 2h or 30d.")
        duration = float(match[1]) * _UNIT_SECONDS[match[2].lower()]
    return min(duration, _LONGEST)
