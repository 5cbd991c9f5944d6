"""Running an app on uvicorn, inside a process that owns the loop and the signals."""

import asyncio
import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp

from reeve.http.access import GRACE_SECONDS
from reeve.http.connection import impatient
from reeve.http.listener import Listener

_OPEN_FILES = (65536, 10240)  # macOS may refuse the first


async def run(
    app: ASGIApp, listener: Listener, *, patience: float, stopping: asyncio.Event, ready: Callable[[], None]
) -> None:
    """Serve until `stopping` is set."""
    tls = listener.tls
    config = uvicorn.Config(
        app,
        http=impatient(patience),
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=int(GRACE_SECONDS) + 3,  # for a peer that is still in its TLS handshake
        server_header=False,
        headers=[("X-Content-Type-Options", "nosniff")],
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )
    await _Server(config, stopping, ready).serve([listener.socket])


def allow_many_files() -> None:
    """Each viewer, and each running turn, holds some. The usual limit is 256 or 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES if soft != resource.RLIM_INFINITY else ():
        with suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
            break


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, stopping: asyncio.Event, ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._stopping, self._ready = stopping, ready

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again as it returns, before the journal is closed."""
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or self._stopping.is_set()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cut = asyncio.get_running_loop().call_later(GRACE_SECONDS + 1, self._cut)
        await super().shutdown(sockets)
        cut.cancel()

    def _cut(self) -> None:
        """Whoever has not taken the end of a response by now is not waited for."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
