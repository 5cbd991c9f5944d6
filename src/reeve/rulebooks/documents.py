"""Rulebooks as files: Reeve's own Markdown, and folders with a `SKILL.md`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from msgspec import Struct, structs

from reeve.core import tomlfile
from reeve.core.errors import ConfigError
from reeve.rulebooks import front_matter
from reeve.rulebooks.rulebook import MAX_BYTES, Heading, Rulebook, check_rulebook

MAX_FILE_BYTES = 2 * MAX_BYTES  # YAML's indentation makes a rulebook's files longer
MAX_ENTRIES = 20_000  # looked at in one folder
_SKILL = "skill.md"
_UNSEARCHED = frozenset({".git", ".venv", "node_modules", "__pycache__"})


class Loaded(Struct, frozen=True):
    source: str
    rulebook: Rulebook
    notices: tuple[str, ...] = ()  # what was left out


class _Front(Heading, frozen=True, kw_only=True, forbid_unknown_fields=True):
    files: dict[str, str] = msgspec.field(default_factory=dict)


class _SkillFront(Struct, frozen=True, kw_only=True):
    """Other agents put keys of their own here, which mean nothing to Reeve."""

    name: str = ""
    description: str


def load(path: Path) -> list[Loaded]:
    """A rulebook's file, a skill, or every skill under a folder. Each is checked."""
    if not path.is_dir():
        return [_skill(path) if path.name.lower() == _SKILL else Loaded(str(path), parse(_read(path), path))]
    if skills := [_skill(file) for file in _skills_under(path)]:
        return skills
    raise ConfigError(f"{path} holds no SKILL.md. To apply rulebooks, name their files: {path}/*.md")


def parse(document: str, source: object) -> Rulebook:
    data, text = front_matter.split(document, source)
    book = Rulebook(**structs.asdict(tomlfile.convert(data, _Front, source)), text=text)
    check_rulebook(book, source)
    return book


def render(book: Rulebook) -> str:
    """What `parse` reads back as the same rulebook."""
    data = _without_defaults(book)
    text = data.pop("text", "")
    return front_matter.join(data, text)


def read_document(file: BinaryIO, source: object) -> str:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ConfigError(f"{source} is larger than {MAX_FILE_BYTES >> 20} MiB. Is it the right file?")
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{source}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_document(file, path)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None


def _without_defaults(value: Any) -> Any:
    if isinstance(value, Struct):
        fields = ((field, getattr(value, field.name)) for field in structs.fields(value))
        return {field.name: _without_defaults(item) for field, item in fields if field.required or item}
    return [_without_defaults(item) for item in value] if isinstance(value, tuple) else value


def _skill(path: Path) -> Loaded:
    data, text = front_matter.split(_read(path), path)
    front = tomlfile.convert(data, _SkillFront, path)
    name = "-".join((front.name or path.resolve().parent.name).lower().split())
    book = Rulebook(uri=f"skills/{name}", description=front.description, tags=("skill",), text=text)
    check_rulebook(book, path)
    files, left_out = _companions(path, MAX_BYTES - len(msgspec.msgpack.encode(book)))
    notices = [f"{path}: `rules` is ignored, as a skill has none. Put them in a rulebook."] if "rules" in data else []
    if left_out:
        names = ", ".join(left_out[:5]) + (f" and {len(left_out) - 5:,} more" if left_out[5:] else "")
        notices.append(f"{path.parent}: left out as links, not text, or past {MAX_BYTES >> 20} MiB in all: {names}.")
    return Loaded(str(path), structs.replace(book, files=files), tuple(notices))


def _companions(skill: Path, room: int) -> tuple[dict[str, str], list[str]]:
    """The texts beside a skill that fit, the smallest first, and the names of the other files."""
    paths = {
        name: path
        for folder, _, names in _walk(skill.parent)
        for path in (Path(folder, name) for name in names)
        if path != skill and "/." not in "/" + (name := path.relative_to(skill.parent).as_posix())
    }
    files = {}
    for size, name in sorted((path.lstat().st_size, name) for name, path in paths.items()):
        cost = size + len(os.fsencode(name)) + 16  # with what its encoding adds
        if cost <= room and name.isprintable() and (text := _plain_text(paths[name])) is not None:
            files[name], room = text, room - cost
    return dict(sorted(files.items())), sorted(paths.keys() - files.keys())


def _plain_text(path: Path) -> str | None:
    """A link is never followed: a downloaded skill could aim one at any file of the user's."""
    try:
        text = _read(path) if path.is_file() and not path.is_symlink() else None
    except ConfigError:
        return None
    return None if text and "\0" in text else text


def _skills_under(root: Path) -> Iterator[Path]:
    for folder, subfolders, names in _walk(root):
        # Skills are often installed as links to their folders, which the walk does not enter.
        linked = [path for name in subfolders if (path := Path(folder, name)).is_symlink()]
        if own := [Path(folder, name) for name in names if name.lower() == _SKILL]:
            subfolders.clear()
        yield from filter(Path.is_file, own or [path / "SKILL.md" for path in linked])


def _walk(root: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    seen = 0
    for folder, subfolders, names in os.walk(root):
        if (seen := seen + len(subfolders) + len(names)) > MAX_ENTRIES:
            raise ConfigError(f"{root} holds more than {MAX_ENTRIES:,} files. Name the folder of the skill itself.")
        subfolders[:] = sorted(set(subfolders) - _UNSEARCHED)
        yield folder, subfolders, sorted(names)
