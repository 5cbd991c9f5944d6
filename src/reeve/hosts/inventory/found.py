"""What an import finds, whichever kind of file it reads."""

from pathlib import Path

from msgspec import Struct

from reeve.core import tomlfile
from reeve.core.config import HostEntry
from reeve.core.errors import ConfigError

MAX_HOSTS = 10_000
MAX_DEPTH = 32


class Found(Struct):
    hosts: dict[str, HostEntry] = {}
    passwords: dict[str, str] = {}  # by the names that the entries give them in the vault
    notes: list[str] = []  # what was left out, and why


def fault(path: Path, line: int, problem: str) -> ConfigError:
    """The problem never quotes a value, since any of them could be a password."""
    return ConfigError(f"{path}, line {line}: {problem}")


def lines_of(path: Path) -> list[str]:
    return tomlfile.read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
