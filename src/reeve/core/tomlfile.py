"""TOML files that people edit: strict, re-read when they change, with errors that name the key."""

import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from reeve.core.errors import ConfigError

T = TypeVar("T")
MAX_BYTES = 4 << 20


def read_text(path: Path) -> str:
    """The text of a file that a person wrote. A missing one is empty."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Is it the right file?")
        return data.decode("utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None


def parse(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{source} is not valid TOML: {error}.{_lookalike(text, str(error))}") from None


def _lookalike(text: str, fault: str) -> str:
    """Text pasted from a web page or a chat can look right and hold curly quotes or no-break spaces."""
    from unicodedata import name

    if place := re.search(r"at line (\d+), column (\d+)", fault):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not found.isascii():
            return f" The character there is U+{ord(found):04X} {name(found, '(unnamed)')}. Retype it in ASCII."
    return ""


def convert(data: object, shape: type[T], source: object) -> T:
    """`data` as a `shape`, whose structs should forbid unknown fields."""
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{source}: {next(_faults(data, shape, ''), error)}") from None


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    from difflib import get_close_matches

    names = list(choices)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(names)}." if names else "There are none yet."


def _faults(value: Any, shape: Any, key: str) -> Iterator[str]:
    """msgspec's own errors leave out table names and the valid choices, so walk to the fault again."""
    from types import UnionType
    from typing import Literal, Union, get_args, get_origin

    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        problem = str(error).partition(" - at ")[0]
    else:
        return
    origin, inner, prefix = get_origin(shape), get_args(shape), f"{key}." if key else ""
    if origin in (Union, UnionType) and len(inner) == 2 and type(None) in inner:
        yield from _faults(value, inner[0], key)
    elif isinstance(value, dict) and isinstance(shape, type) and issubclass(shape, msgspec.Struct):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
        for name, item in value.items():
            if name not in fields:
                yield f"unknown key `{prefix}{name}`. {nearest(str(name), fields)}"
            else:
                yield from _faults(item, fields[name], prefix + name)
    elif isinstance(value, dict) and origin is dict:
        for name, item in value.items():
            yield from _faults(item, inner[1], f"{prefix}{name}")
    elif isinstance(value, list) and origin in (list, tuple, frozenset):
        for number, item in enumerate(value, 1):
            yield from _faults(item, inner[0], f"{key}[{number}]")
    elif origin is Literal:
        yield f"`{key}` cannot be {value!r}. {nearest(str(value), map(str, inner))}"
    yield f"bad value for `{key}`: {problem}." if key else f"{problem}."


class Watched(Generic[T]):
    """What a file means now. Each look costs one `stat`; `load` runs again only after a change."""

    def __init__(self, path: Path, load: Callable[[Path], T]) -> None:
        self._path, self._load = path, load
        self._cached: tuple[object, T] | None = None

    def get(self) -> T:
        try:
            status = os.stat(self._path)
            version: object = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError as error:
            version = error.errno
        if self._cached is None or self._cached[0] != version:
            self._cached = version, self._load(self._path)
        return self._cached[1]
