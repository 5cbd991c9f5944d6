"""What the sandboxed host needs from a means of isolation."""

import os
import shutil
from collections.abc import Mapping
from typing import Protocol

from msgspec import Struct

from reeve.core.errors import ReeveError
from reeve.hosts.sandbox.layout import Layout


class Door(Struct, frozen=True, kw_only=True):
    """How one command gets in, and how its traffic gets out."""

    argv: list[str]  # runs bash inside, with whatever arguments are added
    env: dict[str, str]  # for that program, not for the command
    python: str  # runs the relay inside
    socket: str  # where the proxy is to listen
    socket_inside: str
    lifeline: str = ""


class Cell(Protocol):
    async def open(self) -> bool:
        """Make ready for a command. True if the isolation is new, and has to be verified."""

    def door(self, spool: str) -> Door: ...

    async def close(self) -> None: ...


def unenforceable(why: str) -> ReeveError:
    return ReeveError("failed_precondition", f"The sandbox cannot be enforced, so nothing was run: {why}")


def trusted_path(env: Mapping[str, str], layout: Layout) -> str:
    """PATH without the folders in which a sandboxed command could plant a program."""
    folders = [os.path.realpath(folder) for folder in env.get("PATH", os.defpath).split(":") if os.path.isabs(folder)]
    return ":".join(folder for folder in folders if layout.rule(folder).access != "write")


def find_program(name: str, path: str, advice: str) -> str:
    if found := shutil.which(name, path=path):
        return found
    raise unenforceable(f"`{name}` is not on PATH. {advice}")
