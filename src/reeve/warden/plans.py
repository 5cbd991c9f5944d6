"""What a saved Terraform or OpenTofu plan would remove. A plan is a zip whose member `tfplan` is a protobuf message."""

import os
from collections.abc import Iterator, Sequence

from msgspec import structs

from reeve.core.actions import LOCAL, Part, worst

MAX_BYTES = 64 << 20
MAX_LISTED = 20
_PROGRAMS = frozenset({"terraform", "tofu"})
_FORMAT = 3

# Field numbers and actions from planfile.proto, which both programs share.
_VERSION, _RESOURCE_CHANGE = 1, 3
_CHANGE, _ADDRESS = 9, 13
_ACTION = 1
_KEEPS = frozenset({0, 1, 2, 3})  # nothing, create, read, update
_REMOVES = {5: "deletes", 6: "replaces", 7: "replaces", 8: "forgets", 9: "forgets"}


def with_plans_read(parts: Sequence[Part]) -> Iterator[Part]:
    """The parts of one script, each `apply PLAN` with the effect that its plan has."""
    settled = not any(part.looped and part.effect != "read" for part in parts)
    for part in parts:
        applies = part.program in _PROGRAMS and part.verb == ("apply",) and part.effect == "change"
        yield _applied(part, settled) if applies else part
        settled &= part.effect == "read"


def _applied(part: Part, settled: bool) -> Part:
    found = removals(part.binds[0]) if len(part.binds) == 1 and part.place.host == LOCAL else None
    if found:
        more = f", and {len(found) - MAX_LISTED} more" if len(found) > MAX_LISTED else ""
        return structs.replace(part, effect="destroy", why=f"the plan {', '.join(found[:MAX_LISTED])}{more}")
    if found is None or not settled:
        why = (
            "the plan cannot be read"
            if settled
            else "an earlier part could write the plan; apply it in a call of its own"
        )
        return structs.replace(part, effect=worst((part.effect, "opaque")), why=why)
    return structs.replace(part, why="the plan removes nothing")


def removals(path: str) -> list[str] | None:
    """Phrases such as "deletes aws_instance.web". None unless the whole plan is understood."""
    import zipfile
    import zlib

    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_BYTES:
            return None
        with zipfile.ZipFile(path) as archive, archive.open("tfplan") as member:
            plan = member.read(MAX_BYTES + 1)
        return _removals(memoryview(plan)) if len(plan) <= MAX_BYTES else None
    except (OSError, EOFError, LookupError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None


def _removals(plan: memoryview) -> list[str] | None:
    version, found = None, []
    for number, value in _fields(plan):
        if number == _VERSION:
            version = value
        elif number == _RESOURCE_CHANGE:
            resource = dict(_fields(value))
            action = dict(_fields(resource[_CHANGE])).get(_ACTION, 0)
            if not isinstance(action, int) or not isinstance(address := resource[_ADDRESS], memoryview):
                return None
            if action not in _KEEPS:
                found.append(f"{_REMOVES[action]} {str(address, 'utf-8')}")
    return sorted(found) if version == _FORMAT else None


def _fields(message: int | memoryview) -> Iterator[tuple[int, int | memoryview]]:
    """Each field's number and value. A plan has only varints and length-delimited fields."""
    if isinstance(message, int):
        raise ValueError("a number where a message belongs")
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value, at = _varint(message, at)
        if tag & 7 == 0:
            yield tag >> 3, value
        elif tag & 7 == 2 and at + value <= len(message):
            yield tag >> 3, message[at : at + value]
            at += value
        else:
            raise ValueError("not a plan's field")


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise ValueError("an overlong number")
