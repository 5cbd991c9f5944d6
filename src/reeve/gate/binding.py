"""The digest that binds an approval to exactly what will run."""

import asyncio
import glob
import hashlib
import hmac
import os
from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec

from reeve.core.actions import LOCAL, Action, Part
from reeve.core.conversation import Call
from reeve.core.errors import ReeveError

MAX_FILES = 20_000
MAX_HASHED_BYTES = 64 << 20  # a larger file is known by its size and times


async def bind(key: bytes, call: Call, action: Action, parts: Sequence[Part], environment: str, *, files: bool) -> str:
    """`files`: also bind the content of the plans, manifests and scripts that the parts name."""
    named = sorted({path for part in parts if part.place.host == LOCAL for path in part.binds}) if files else []
    contents = await asyncio.to_thread(_contents, named) if named else []
    facts = (call.tool, call.arguments, action.state, parts, environment, contents)
    return hmac.digest(key, msgspec.json.encode(facts, order="deterministic"), "sha256").hex()


def _contents(named: Sequence[str]) -> list[tuple[bytes, str]]:
    paths = list(islice(_files(named), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise ReeveError(
            "resource_exhausted",
            f"The command names over {MAX_FILES:,} files, too many to approve. Name a smaller folder.",
        )
    return [(os.fsencode(path), _fingerprint(path)) for path in paths]


def _files(named: Sequence[str]) -> Iterator[str]:
    for pattern in named:
        for path in [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern)):
            yield path
            for folder, subfolders, files in os.walk(path):
                subfolders[:] = sorted(set(subfolders) - {".git", ".terraform"})
                yield from (os.path.join(folder, name) for name in sorted(files))


def _fingerprint(path: str) -> str:
    try:
        if not os.path.isfile(path):
            return os.path.realpath(path).encode(errors="surrogateescape").hex()
        status = os.stat(path)
        if status.st_size > MAX_HASHED_BYTES:
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        return str(error.errno)
