"""What the sources of context are given, and what they give."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from reeve.core.config import HostEntry, Profile
from reeve.warden.selections import upward


class Workplace(Struct, frozen=True, kw_only=True):
    cwd: str
    env: Mapping[str, str]  # what the thread's commands get
    user: str
    profile: Profile
    hosts: Mapping[str, HostEntry]
    home: Path  # Reeve's own, of which no source shows anything

    @property
    def repository(self) -> Path | None:
        """The root of the repository around the directory. In a folder like /tmp anyone could have planted one."""
        for folder in upward(os.path.realpath(self.cwd)):
            if os.path.exists(f"{folder}/.git") and not os.stat(folder or "/").st_mode & stat.S_ISVTX:
                return Path(folder or "/")
        return None

    @property
    def search_path(self) -> list[str]:
        return [folder for folder in self.env.get("PATH", os.defpath).split(":") if os.path.isabs(folder)]

    def is_private(self, path: str | Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.home))


class Piece(Struct, frozen=True):
    """Raw text. The pipeline redacts it and only then cuts it, so a source never cuts within a line."""

    text: str
    limit: int = 2000
    foreign: bool = False  # from another thread, whose secrets this one must not gain
