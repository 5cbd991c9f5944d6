"""Changing config.toml, with its comments and line endings kept."""

import fcntl
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from reeve.core import tomlfile
from reeve.core.config import parse_config
from reeve.core.errors import ConfigError
from reeve.core.home import Home
from reeve.journal.origin import require_person


def edit_config(subject: str, change: Callable[[tomlkit.TOMLDocument], None], *, check: bool = True) -> None:
    """The file changes whole or not at all, and two edits at once both land."""
    home = Home()
    home.create()
    require_person(home, os.environ)
    folder = os.open(home.path, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        text = tomlfile.read_text(home.config)
        tomlfile.parse(text, home.config)
        document = tomlkit.parse(text.replace("\r\n", "\n"))
        change(document)
        edited = tomlkit.dumps(document)
        if check:
            parse_config(edited, f"{home.config} was not changed")
        replace_file(home.config.resolve(), edited.replace("\n", "\r\n") if "\r\n" in text else edited)
    except (TOMLKitError, UnicodeError) as error:
        raise ConfigError(f"Cannot change {subject} in {home.config}: {error}.") from None
    finally:
        os.close(folder)


def replace_file(target: Path, text: str) -> None:
    if len(text.encode()) > tomlfile.MAX_BYTES:
        raise ConfigError(f"{target} was not changed: it would be larger than {tomlfile.MAX_BYTES >> 20} MiB.")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            os.fchmod(file.fileno(), target.stat().st_mode if target.exists() else 0o600)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
