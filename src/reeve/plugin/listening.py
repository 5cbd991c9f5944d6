"""Offering the service on a socket, in Connect and gRPC alike."""

import asyncio
import errno
import os
import signal
import socket
import ssl
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from connectrpc.request import RequestContext

from reeve.agents.plugin.wire import MAX_MESSAGE_BYTES, service
from reeve.core.errors import ReeveError

_GRACE_SECONDS = 1


async def listen(
    plugin: service.AgentPlugin,
    listening: socket.socket,
    tls: ssl.SSLContext | None = None,
    ready: Callable[[], None] = lambda: None,
) -> None:
    """Until SIGINT or SIGTERM."""
    if tls:
        tls.set_alpn_protocols(["h2", "http/1.1"])
    config = uvicorn.Config(
        service.AgentPluginASGIApplication(plugin, read_max_bytes=MAX_MESSAGE_BYTES),
        http="zttp",
        http2=True,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        log_level="critical",  # it would print a traceback for each bad request
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
        ssl_context_factory=(lambda *_: tls) if tls else None,
    )
    server = uvicorn.Server(config)
    for stop in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again as it returns, and this takes it
        asyncio.get_running_loop().add_signal_handler(stop, setattr, server, "should_exit", True)
    ready()
    await server.serve([listening])


@contextmanager
def unix_socket(path: str) -> Iterator[socket.socket]:
    """Only this user can connect to it. One that a killed server has left is replaced."""
    with socket.socket(socket.AF_UNIX) as listening:
        try:
            if _is_abandoned(path):
                os.unlink(path)
            listening.bind(path)
            with suppress(OSError):  # gVisor cannot, and there the host's folder is private
                os.chmod(path, 0o600)
            listening.listen(128)
        except OSError as error:
            message = f"Cannot listen on {path}: {error.strerror or error}. Choose another --socket."
            raise ReeveError("unavailable", message) from None
        try:
            yield listening
        finally:
            with suppress(OSError):
                os.unlink(path)


def bearer(ctx: RequestContext[Any, Any]) -> str:
    scheme, _, token = ctx.request_headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_abandoned(path: str) -> bool:
    if not (os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode)):
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) == errno.ECONNREFUSED
