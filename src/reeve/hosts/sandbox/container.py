"""Isolation in a container that serves many commands: podman, docker, or gVisor under podman.

The container's first process reads a FIFO, its lifeline. The driver holds that open, and so does the supervisor
for each command. When the last of them lets go or dies, the process ends and the engine removes the container.
"""

import asyncio
import csv
import io
import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from reeve.core.config import Profile
from reeve.hosts.sandbox.cell import Door, find_program, trusted_path, unenforceable
from reeve.hosts.sandbox.layout import Layout, Mount

START_S = 60
_START_CHECK_S = 0.02
_SOCKETS = "/.reeve-sockets"
_ISOLATION = (
    *("--cap-drop=ALL", "--security-opt=no-new-privileges", "--security-opt=label=disable"),
    *("--tmpfs=/tmp:rw,exec,mode=1777", "--pull=never", "--log-driver=none", "--label=reeve.sandbox"),
)
_FIRST_PROCESS = "echo up; while read -r _; do :; done"
# The folder outlasts the driver too, so it is cleared by a process that waits for the container.
_CARETAKER = 'folder=$1; shift; "$@"; echo "(exit status $?)"; cat >/dev/null; rm -rf "$folder"'


class Container:
    def __init__(self, profile: Profile, layout: Layout, env: Mapping[str, str], temp: str) -> None:
        self._runtime, self._image = profile.sandbox_runtime, profile.sandbox_image
        self._layout, self._temp = layout, temp
        self._env = {**env, "PATH": trusted_path(env, layout)}
        self._running: Running | None = None

    async def open(self) -> bool:
        mounts = self._layout.mounts()
        if self._running and self._running.mounts == mounts and self._running.is_up():
            return False
        engine = self._engine()
        await self.close()
        self._running = Running(mounts, self._temp)
        await self._running.start([*engine, "run", *self._options(self._running)], self._env)
        return True

    def door(self, spool: str) -> Door:
        if not (running := self._running):
            raise unenforceable("its container is gone. Try again.")
        socket = os.urandom(6).hex()
        return Door(
            argv=[*self._engine(), "exec", "--interactive", running.name, "bash"],
            env=self._env,
            python="python3",
            socket=f"{running.folder}/sockets/{socket}",
            socket_inside=f"{_SOCKETS}/{socket}",
            lifeline=running.lifeline,
        )

    async def close(self) -> None:
        if self._running:
            self._running.let_go()
            self._running = None

    def _engine(self) -> list[str]:
        if not self._image:
            raise unenforceable(f'sandbox_runtime = "{self._runtime}" needs a sandbox_image. Name one that has bash.')
        return engine(self._runtime, self._env["PATH"])

    def _options(self, running: "Running") -> list[str]:
        options = [*confinement(self._runtime, running), bind(f"{running.folder}/sockets", _SOCKETS, "read")]
        options += [bind(running.source(mount), mount.path, mount.access) for mount in running.mounts]
        return [*options, "--entrypoint=bash", self._image or "", "-c", _FIRST_PROCESS]


class Running:
    """One container, with the private folder that holds its lifeline, its log and its commands' sockets."""

    def __init__(self, mounts: tuple[Mount, ...], temp: str) -> None:
        self.mounts = mounts
        self.folder = tempfile.mkdtemp(prefix="reeve-sandbox-", dir=temp)
        self.name, self.lifeline = f"reeve-{os.urandom(8).hex()}", f"{self.folder}/lifeline"
        self._log = Path(self.folder, "log")
        os.mkdir(f"{self.folder}/sockets")
        os.mkfifo(self.lifeline)
        self._held = os.open(self.lifeline, os.O_RDWR)
        self._started = False

    def source(self, mount: Mount) -> str:
        """The path, or something empty to put over it. Not a tmpfs, which podman would fill with what lies beneath."""
        if mount.access not in ("hidden", "own"):
            return mount.path
        for inner in self.mounts:
            if Path(inner.path).is_relative_to(mount.path):  # itself, and mount points for grants inside it
                stand_in = Path(f"{self.folder}/covers{inner.path}")
                stand_in.parent.mkdir(parents=True, exist_ok=True)
                stand_in.mkdir(exist_ok=True) if inner.is_folder else stand_in.touch()
        return f"{self.folder}/covers{mount.path}"

    def feed(self, data: bytes) -> None:
        os.write(self._held, data)

    def open_log(self) -> io.BufferedReader:
        """It can still be read when the folder is gone."""
        return self._log.open("rb")

    def launch(self, argv: list[str], env: Mapping[str, str]) -> None:
        with open(self.lifeline, "rb") as lifeline, self._log.open("ab") as log:
            caretaker = subprocess.Popen(  # asyncio's would be killed with the driver's loop
                ["/bin/sh", "-c", _CARETAKER, "reeve-sandbox", self.folder, *argv],
                stdin=lifeline,
                stdout=log,
                stderr=log,
                cwd="/",
                env={**env, "PATH": f"{env['PATH']}:{os.defpath}"},
                start_new_session=True,
            )
        self._started = True
        threading.Thread(target=caretaker.wait, daemon=True).start()

    async def start(self, argv: list[str], env: Mapping[str, str]) -> None:
        self.launch(argv, env)
        with suppress(TimeoutError):
            async with asyncio.timeout(START_S):
                while not (self.is_up() or "(exit status" in self._said()):  # noqa: ASYNC110
                    await asyncio.sleep(_START_CHECK_S)
        if not self.is_up():
            said = " ".join(self._said().split())[-600:] or f"no answer in {START_S} s"
            raise unenforceable(
                f"the container did not start: {said}. Check the engine, and that the image is there and has bash."
            )

    def is_up(self) -> bool:
        said = self._said()
        return "up" in said.splitlines() and "(exit status" not in said

    def let_go(self) -> None:
        os.close(self._held)
        if not self._started:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _said(self) -> str:
        try:
            return self._log.read_text(errors="replace")
        except FileNotFoundError:
            return ""


def engine(runtime: str, path: str, *, network: bool = False, listens: bool = False) -> list[str]:
    """`listens`: a program inside may bind a socket in a mounted folder, and not only connect to one."""
    name = "docker" if runtime == "docker" else "podman"
    program = find_program(name, path, "Install it, or choose another sandbox_runtime.")
    flags = [f"host-uds={'all' if listens else 'open'}", *["network=none"] * (not network)]
    return [program, "--runtime=runsc", *(f"--runtime-flag={it}" for it in flags)] if runtime == "gvisor" else [program]


def confinement(runtime: str, running: Running, *, network: bool = False, read_only_root: bool = True) -> list[str]:
    options = ["--rm", "--interactive", f"--name={running.name}", f"--user={os.geteuid()}:{os.getegid()}", *_ISOLATION]
    if runtime != "docker" and os.geteuid():
        options.append("--userns=keep-id")
    return [*options, *["--network=none"] * (not network), *["--read-only"] * read_only_root]


def bind(source: str, target: str, access: str) -> str:
    fields = io.StringIO()
    csv.writer(fields).writerow(["type=bind", f"src={source}", f"dst={target}", *["readonly"] * (access != "write")])
    return "--mount=" + fields.getvalue().removesuffix("\r\n")
