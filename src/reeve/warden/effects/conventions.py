"""The lists in `conventions.toml`."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path


class Globs:
    """Compiling hundreds of globs would cost more than everything else, and nearly all are a prefix or a suffix."""

    def __init__(self, globs: list[str]) -> None:
        self.exact = frozenset(glob for glob in globs if "*" not in glob)
        ends = [(glob.partition("*")[0], glob.rpartition("*")[2], glob) for glob in globs if "*" in glob]
        self._wild = [(start, "" if "[" in end else end, glob) for start, end, glob in ends]

    def __contains__(self, text: str) -> bool:
        return text in self.exact or any(
            text.startswith(start) and text.endswith(end) and (start + "*" + end == glob or fnmatchcase(text, glob))
            for start, end, glob in self._wild
        )


@cache
def _lists() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("conventions.toml").read_text(encoding="utf-8"))


@cache
def listed(name: str) -> Globs:
    return Globs(_lists()[name].split())
