"""Which files a path can mean, when it may be a glob or lead through links."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice

MAX_PATH = 4096
MAX_ENTRIES = 5000  # looked at for each glob, nearest first, in search of links
_LOOKUP_COST = 20  # resolving one path takes as long as listing this many
_MAGIC = re.compile(r"[*?\[]")
_EVERYTHING = re.compile(r"\*+|\.\*|\.\[[!^]\.\]\*|\.\?\?\*|\?\*|")


def resolved(paths: Iterable[str], *, whole: bool = True) -> tuple[str, ...]:
    """The paths on this machine, and then where their links lead. Unless `whole`, a last name is left as it is."""
    found = dict.fromkeys(paths)
    for path in list(found):
        if path.startswith("/") and len(path) < MAX_PATH:
            with suppress(ValueError, RecursionError):  # no file has such a name
                found[real := _real(path, whole)] = None
                if _MAGIC.search(real):
                    found.update(dict.fromkeys(_linked(real, whole)))
    return tuple(found)


def _real(path: str, whole: bool) -> str:
    if whole:
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _linked(pattern: str, whole: bool) -> Iterator[str]:
    """What a glob means by way of the links that it matches. `glob` could not be stopped on a large tree."""
    pending, budget = deque([pattern]), MAX_ENTRIES
    while pending and budget > 0:
        path = pending.popleft()
        if not (magic := _MAGIC.search(path)):
            continue
        start = path.rindex("/", 0, magic.start()) + 1
        name, slash, rest = path[start:].partition("/")
        with suppress(OSError), os.scandir(path[:start]) as entries:
            for entry in islice(entries, budget):
                budget -= 1
                if (entry.is_symlink() or (rest and entry.is_dir())) and _can_be(name, entry.name):
                    budget -= _LOOKUP_COST
                    match = entry.path + slash + rest
                    pending.append(real := _real(match, whole))
                    if real != match:
                        yield real
                    if budget <= 0:
                        return


def as_paths(args: Sequence[str], cwd: str) -> tuple[str, ...]:
    """Arguments read as file names, `--flag=value` included."""
    values = (arg.partition("=")[2] if arg.startswith("-") else arg for arg in args)
    return resolved(os.path.normpath(os.path.join(cwd, value)) for value in values if 0 < len(value) < MAX_PATH)


def inside(path: str, root: str) -> bool:
    """Whether the path can be `root` or something under it."""
    names, roots = _names(path), _names(root)
    return len(names) >= len(roots) and all(map(_can_be, names, roots))


def holds(path: str, root: str) -> bool:
    """Whether the path can be `root` or a directory above it."""
    names, roots = _names(path), _names(root)
    return len(names) <= len(roots) and all(map(_can_be, names, roots))


def emptied(path: str) -> str:
    """The directory that is left empty once the path is removed: `/a` for `/a/*`. The root is empty text."""
    names = path.split("/")
    while len(names) > 1 and _EVERYTHING.fullmatch(names[-1]):
        names.pop()
    return "/".join(names)


def mentions(text: str, path: str) -> bool:
    return path in text and re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", text) is not None


def _names(path: str) -> list[str]:
    """macOS ignores letter case in file names."""
    return (path.lower() if sys.platform == "darwin" else path).rstrip("/").split("/")


def _can_be(pattern: str, name: str) -> bool:
    if pattern == name:
        return True
    if not name or not _MAGIC.search(pattern) or (name[0] == "." and pattern[0] != "."):
        return False
    return fnmatchcase(name, pattern.replace("[^", "[!"))
