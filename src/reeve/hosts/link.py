"""The driver's end of the connection to its supervisor."""

import asyncio
import marshal
import os
import socket
import subprocess
import sys
import threading
from typing import Any

from msgspec import Struct, structs

from reeve.hosts import supervisor
from reeve.hosts.supervisor import LENGTH, TICKET_BYTES


class Launch(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: bytes
    lifeline: str = ""  # a FIFO that the supervisor holds open for as long as the command runs


def interpreter_environment() -> dict[str, str]:
    """Commands can read their parent's environment, so it holds only what Python may need to load."""
    return {name: value for name, value in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}


class Link(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self._waiting: dict[bytes, asyncio.Event] = {}
        self._answers = b""
        self.alive = True

    @classmethod
    async def start(cls) -> "Link":
        ours, theirs = socket.socketpair()
        try:
            # Not asyncio's subprocess, which kills its child when it is closed or collected.
            process = subprocess.Popen(  # noqa: ASYNC220
                [sys.executable, "-IS", supervisor.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=interpreter_environment(),
                start_new_session=True,
            )
        except OSError:
            ours.close()
            raise
        finally:
            theirs.close()
        link = cls(process)
        link._transport, _ = await asyncio.get_running_loop().create_unix_connection(lambda: link, sock=ours)
        return link

    async def submit(self, ticket: bytes, folder: str, limits: tuple[float, float], launch: Launch) -> None:
        """Returns when the supervisor is done with the request, or dead."""
        if ticket not in self._waiting:
            self._waiting[ticket] = asyncio.Event()
            self._send(ticket, folder, limits, *structs.astuple(launch))
        await self._waiting[ticket].wait()

    def expect(self, ticket: bytes, launch: Launch) -> None:
        """Have the shell started already. It is given nothing to run."""
        self._send(ticket, "", None, launch.argv, launch.env, launch.cwd)

    def _send(self, *request: Any) -> None:
        message = marshal.dumps(request)
        self._transport.write(LENGTH.pack(len(message)) + message)

    async def close(self) -> None:
        busy = bool(self._waiting)
        self._transport.abort()
        if busy:  # it stays until its commands end
            threading.Thread(target=self._process.wait, daemon=True).start()
            await asyncio.sleep(0)
        else:
            await asyncio.to_thread(self._process.wait)

    def data_received(self, data: bytes) -> None:
        self._answers += data
        while len(self._answers) >= TICKET_BYTES:
            self._waiting.pop(self._answers[:TICKET_BYTES]).set()
            self._answers = self._answers[TICKET_BYTES:]

    def connection_lost(self, exc: Exception | None) -> None:
        self.alive = False
        while self._waiting:
            self._waiting.popitem()[1].set()


class Supervision:
    """One supervisor for all who share this. It is started on first use, and again if it dies."""

    def __init__(self) -> None:
        self._link: Link | None = None
        self._linking = asyncio.Lock()

    async def link(self) -> Link:
        async with self._linking:
            if self._link and not self._link.alive:
                await self._link.close()
            if not self._link or not self._link.alive:
                self._link = await Link.start()
            return self._link

    async def close(self) -> None:
        if self._link:
            await self._link.close()
