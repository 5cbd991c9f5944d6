"""A child process whose standard input and output are one stream."""

import asyncio
import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from reeve.core.errors import ReeveError

MAX_REPLY_BYTES = 96 << 20
_STDERR_BYTES = 8192
_EXIT_S = 1.0


class Ended(Exception):
    """The process closed its output. The text is the last that it said."""


class Wire:
    """Not asyncio's subprocess, whose `wait` also waits for every grandchild that holds a pipe."""

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter

    def __init__(self, process: subprocess.Popen[bytes], stderr: int) -> None:
        self._process, self._stderr, self._complaints = process, stderr, b""

    @classmethod
    async def start(cls, argv: Sequence[str], env: Mapping[str, str], cwd: str) -> "Wire":
        with ExitStack() as theirs, ExitStack() as ours:
            try:
                near, far = socket.socketpair()
                ours.enter_context(near)
                stream = theirs.enter_context(far).fileno()
                stderr, complaints = os.pipe()
                ours.callback(os.close, stderr)
                theirs.callback(os.close, complaints)
                # In a session of its own it has no terminal to prompt on, and Ctrl-C does not reach it.
                process = subprocess.Popen(  # noqa: ASYNC220
                    argv, stdin=stream, stdout=stream, stderr=complaints, env=env, cwd=cwd, start_new_session=True
                )
            except OSError as error:
                raise ReeveError("unavailable", f"Cannot start {argv[0]}: {error.strerror}.") from None
            ours.pop_all()
        wire = cls(process, stderr)
        wire._reader, wire._writer = await asyncio.open_unix_connection(sock=near, limit=MAX_REPLY_BYTES)
        os.set_blocking(stderr, False)
        asyncio.get_running_loop().add_reader(stderr, wire._listen)
        return wire

    @property
    def alive(self) -> bool:
        return self._process.poll() is None and not self._writer.is_closing() and not self._reader.at_eof()

    def send(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def until(self, mark: bytes) -> bytes:
        """What comes before the mark."""
        try:
            return (await self._reader.readuntil(mark))[: -len(mark)]
        except asyncio.IncompleteReadError as ending:
            said = ending.partial[-_STDERR_BYTES:]
        except (asyncio.LimitOverrunError, OSError):
            said = b""
        await self._exit()
        self._listen()
        raise Ended((said + b"\n" + self._complaints).decode(errors="replace"))

    async def close(self) -> None:
        self._writer.transport.abort()
        asyncio.get_running_loop().remove_reader(self._stderr)
        os.close(self._stderr)
        with suppress(PermissionError):  # sudo may be root's to signal, and ends with its input anyway
            self._process.terminate()
        await self._exit()

    def _listen(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._stderr, 1 << 16)
            self._complaints = (self._complaints + data)[-_STDERR_BYTES:]
            if not data:
                asyncio.get_running_loop().remove_reader(self._stderr)

    async def _exit(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_S):
                while self._process.poll() is None:  # noqa: ASYNC110 - a blocking wait cannot be cancelled
                    await asyncio.sleep(0.002)
