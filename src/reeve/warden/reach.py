"""Which files a path can mean, when it may be a glob or lead through links."""

import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

MAX_MATCHES = 2000  # of one glob, looked at for links
_MAGIC = re.compile(r"[*?\[]")
_EVERYTHING = re.compile(r"\*+|\.\*|\.\[[!^]\.\]\*|\.\?\?\*|\?\*|")


def resolved(paths: Iterable[str], *, whole: bool = True) -> tuple[str, ...]:
    """The paths on this machine, and then where their links lead. Unless `whole`, a last name is left as it is."""
    found = dict.fromkeys(paths)
    for path in list(found):
        if path.startswith("/"):
            found.update(dict.fromkeys(_targets(path, os.path.realpath if whole else _real_folder)))
    return tuple(found)


def _real_folder(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _targets(path: str, follow: Callable[[str], str]) -> Iterator[str]:
    try:
        real = follow(path)
        yield real
        for match in islice(glob.iglob(real), MAX_MATCHES) if _MAGIC.search(real) else ():
            if (target := follow(match)) != match:
                yield target
    except (ValueError, RecursionError):  # no file has such a name
        return


def as_paths(args: Sequence[str], cwd: str) -> tuple[str, ...]:
    """Arguments read as file names, `--flag=value` included."""
    values = (arg.partition("=")[2] if arg.startswith("-") else arg for arg in args)
    return resolved(os.path.normpath(os.path.join(cwd, value)) for value in values if 0 < len(value) < 4096)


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
    return (path.lower() if sys.platform == "darwin" else path).rstrip("/").split("/")


def _can_be(pattern: str, name: str) -> bool:
    if pattern == name:
        return True
    if not name or not _MAGIC.search(pattern) or (name[0] == "." and pattern[0] != "."):
        return False
    return fnmatchcase(name, pattern.replace("[^", "[!"))
