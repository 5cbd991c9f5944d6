"""The tables in `programs/`. Parsing them all would slow every start, so only the entry in need is parsed."""

import re
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path

from reeve.core import tomlfile
from reeve.warden.effects.grammar import Grammar
from reeve.warden.effects.table import Program

TABLES = Path(__file__).with_name("programs")
_HEADER = re.compile(r'\n\[(?:([\w-]+)|"([^"\n]+)")\]\n(?:aliases = \[([^\]]*)\])?')


@cache
def _sections() -> dict[str, str]:
    """The TOML text of each entry, under each of its names."""
    sections = {}
    for path in TABLES.glob("*.toml"):
        text = "\n" + path.read_text(encoding="utf-8")
        headers = list(_HEADER.finditer(text))
        ends = [header.start() for header in headers[1:]] + [len(text)]
        for header, end in zip(headers, ends, strict=False):
            section = text[header.start() : end]
            for name in (header[1] or header[2], *(header[3] or "").split('"')[1::2]):
                sections[name] = section
    return sections


@cache
def _patterns() -> tuple[str, ...]:
    return tuple(name for name in _sections() if "*" in name)


@lru_cache(maxsize=1024)
def built_in(name: str) -> Grammar | None:
    if name not in _sections():
        name = next((p for p in _patterns() if name[:1] == p[0] and fnmatchcase(name, p)), "")
        if not name:
            return None
    [entry] = tomllib.loads(_sections()[name]).values()
    return Grammar(tomlfile.convert(entry, Program, f"The table entry for `{name}`"))


def declared_as(name: str, declared: Mapping[str, Program]) -> Grammar | None:
    return next((Grammar(entry) for key, entry in declared.items() if name == key or name in entry.aliases), None)
