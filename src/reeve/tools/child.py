"""A program that Reeve talks to. Its process group ends with the `async with`, and however Reeve dies."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio

from reeve.hosts.host import Capture
from reeve.tools.capture import capture_text

GRACE_SECONDS = 1
_STDERR_BYTES = 1000
# It is told a process group, and ends it when its input closes, as that does however Reeve dies.
_WATCHDOG = (
    f'read group || exit; read _; kill -s TERM -- "-$group" && sleep {GRACE_SECONDS} && kill -s KILL -- "-$group"'
)


class Child(asyncio.subprocess.SubprocessStreamProtocol):
    """asyncio's `Process` reports an exit only once the pipes close, and a grandchild can keep them open."""

    def __init__(self, loop: asyncio.AbstractEventLoop, longest_line: int) -> None:
        super().__init__(longest_line, loop)
        self.ending = ""  # set only if it exits unasked
        self._asked = False
        self._exited: asyncio.Future[None] = loop.create_future()
        self._stderr, self._stderr_size = b"", 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._process: asyncio.SubprocessTransport = transport
        self.pid = self._process.get_pid()

    def pipe_data_received(self, fd: int, data: Any) -> None:
        if fd == 2:
            self._stderr, self._stderr_size = (self._stderr + data)[-_STDERR_BYTES:], self._stderr_size + len(data)
        else:
            super().pipe_data_received(fd, data)

    def process_exited(self) -> None:
        code = self._process.get_returncode() or 0
        if not self._asked:
            self.ending = f"it exited with status {code}." if code >= 0 else f"it was ended by signal {-code}."
        self._signal(signal.SIGKILL)  # whatever it leaves behind
        self._exited.set_result(None)
        super().process_exited()

    def stderr_tail(self) -> str:
        gap = self._stderr_size - len(self._stderr)
        return capture_text(Capture(gap=gap, tail=self._stderr))

    async def wait(self, timeout: float) -> bool:
        await asyncio.wait([self._exited], timeout=timeout)
        return self._exited.done()

    async def interrupt(self, patience: float) -> None:
        """For a program that is stopped by SIGINT, and not by the end of its input."""
        self._asked = True
        self._signal(signal.SIGINT)
        if not await self.wait(patience):
            self._signal(signal.SIGKILL)

    async def end(self) -> None:
        assert self.stdin
        self._asked = True
        self.stdin.close()
        try:
            if not await self.wait(GRACE_SECONDS):
                self._signal(signal.SIGTERM)
                await self.wait(GRACE_SECONDS)
        finally:
            self._signal(signal.SIGKILL)
            await self.wait(GRACE_SECONDS)
            self._process.close()

    def _signal(self, number: int) -> None:
        if not self._exited.done():  # after that, the group's number may be another's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)


@asynccontextmanager
async def running(argv: Sequence[str], env: Mapping[str, str], cwd: str, longest_line: int) -> AsyncIterator[Child]:
    """Raises `OSError` if it cannot start, and `ValueError` for a NUL character."""
    loop = asyncio.get_running_loop()
    with _watchdog() as watch:
        _, child = await loop.subprocess_exec(
            lambda: Child(loop, longest_line), *argv, env=env, cwd=cwd, start_new_session=True
        )
        try:
            watch(child.pid)
            yield child
        finally:
            with anyio.CancelScope(shield=True):
                await child.end()


@contextmanager
def _watchdog() -> Iterator[Callable[[int], object]]:
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as watchdog:
        try:
            lifeline = watchdog.stdin
            assert lifeline
            yield lambda group: lifeline.write(b"%d\n" % group)
        finally:
            watchdog.kill()
