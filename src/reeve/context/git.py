"""The state and recent history of the repository, read so that nothing in it can start a program.

A repository's config can name programs for git to run, and one that was unpacked from an archive is a stranger's.
"""

import asyncio
import os
import shutil
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reeve.context.workplace import Piece, Workplace
from reeve.core.tasks import together

PATIENCE_SECONDS = 1
_COMMITS = 10
_OUTPUT_BYTES = 64 << 10
_SETTINGS = ("core.fsmonitor=", "core.hooksPath=/dev/null", "core.quotePath=false", "safe.bareRepository=explicit")
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",  # the index is not written, so no hook follows and the user's own git is not held up
    "GIT_NO_LAZY_FETCH": "1",  # a partial clone would fetch what it lacks, by a command of its choosing
    "GIT_ALLOW_PROTOCOL": "",  # the same, for a git that is too old for the variable above
    "LC_ALL": "C",
}
_INHERITED = ("HOME", "XDG_CONFIG_HOME", "SUDO_UID")
# A submodule has a config of its own, which would go unchecked.
_STATUS = ("status", "--porcelain", "--branch", "--ignore-submodules=all", "--no-renames", "--untracked-files=normal")
_LOG = ("log", f"-{_COMMITS}", "--no-show-signature", "--no-notes", "--date=short", "--format=%h %cd %s")


async def git(place: Workplace) -> list[Piece]:
    if (root := place.repository) is None:
        return []
    folders = [folder for folder in place.search_path if not Path(os.path.realpath(folder)).is_relative_to(root)]
    if not (program := shutil.which("git", path=":".join(folders))):
        return [Piece(f"Repository: {root}")]
    repository = _Repository(program, root, place, folders)
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            await together(repository.read_status(), repository.read_log())
    return [Piece(f"Repository: {root}"), *repository.status, *repository.log]


class _Repository:
    def __init__(self, program: str, root: Path, place: Workplace, folders: list[str]) -> None:
        self._program, self._root = program, root
        self._env = {name: place.env[name] for name in _INHERITED if name in place.env}
        self._env |= _VARIABLES | {"PATH": ":".join(folders)}
        self.status = [Piece("Its status could not be read quickly and safely.")]
        self.log: list[Piece] = []

    async def read_status(self) -> None:
        """Comparing a file runs its filter. No option turns filters off, so each is blanked by name."""
        keys = await self._run("config", "--list", "--name-only")
        if keys is None or len(keys) > _OUTPUT_BYTES:
            return
        filters = [key for key in keys.split(b"\n") if key.startswith(b"filter.")]
        if any(b"=" in key for key in filters):  # `-c` could not spell it
            return
        if lines := _lines(await self._run(*_STATUS, settings=[f"{os.fsdecode(key)}=" for key in filters])):
            branch, *changes = lines
            listing = "\n".join(["Not committed:", *changes]) if changes else "Nothing is uncommitted."
            self.status = [Piece(f"Branch: {branch.removeprefix('## ')}", 300), Piece(listing, 1500)]

    async def read_log(self) -> None:
        if commits := _lines(await self._run(*_LOG)):
            self.log = [Piece("Latest commits:"), *(Piece(commit, 140) for commit in commits[:_COMMITS])]

    async def _run(self, *arguments: str, settings: Sequence[str] = ()) -> bytes | None:
        """What git printed, or None if it failed. It is stopped one byte past the limit."""
        options = [word for setting in (*_SETTINGS, *settings) for word in ("-c", setting)]
        try:
            process = await asyncio.create_subprocess_exec(
                *(self._program, "--no-pager", f"--work-tree={self._root}", *options, *arguments),
                cwd=self._root,
                env=self._env,
                stdin=DEVNULL,
                stdout=PIPE,
                stderr=DEVNULL,
                start_new_session=True,
            )
        except OSError:
            return None
        assert process.stdout
        try:
            return await process.stdout.readexactly(_OUTPUT_BYTES + 1)
        except asyncio.IncompleteReadError as whole:
            return whole.partial if await process.wait() == 0 else None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()


def _lines(output: bytes | None) -> list[str]:
    """Without a last line that was cut, since half a secret cannot be recognised."""
    return (output or b"").decode(errors="replace").split("\n")[:-1]
