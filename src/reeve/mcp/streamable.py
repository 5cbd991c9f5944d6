"""Serving over streamable HTTP, behind a front that authenticates and puts the `Principal` in the scope's state."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from msgspec import Struct, structs
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from reeve.control.control import Control
from reeve.control.operation import MAX_REQUEST_BYTES
from reeve.control.principals import Principal
from reeve.core.errors import explained
from reeve.mcp.caller import HOLD_SECONDS, Caller
from reeve.mcp.exchange import Context, is_modern
from reeve.mcp.server import Service
from reeve.runtime.clients import ClientSession

MAX_SESSIONS = 200  # for each principal
_log = logging.getLogger("reeve")


@asynccontextmanager
async def mcp_app(control: Control, *, idle_seconds: float = HOLD_SECONDS) -> AsyncIterator[ASGIApp]:
    """Each principal has sessions of its own, so it can neither use another's nor crowd them out."""
    tenants: dict[Principal, _Tenant] = {}

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        principal = structs.replace(scope["state"]["principal"], surface="mcp")
        if principal not in tenants:
            tenants[principal] = _Tenant(control, principal, idle_seconds)
        await tenants[principal].handle(scope, receive, send)

    try:
        yield app
    finally:
        await asyncio.gather(*(tenant.aclose() for tenant in tenants.values()))


class _Visit(Struct):
    caller: Caller
    requests: int = 0
    ended_at: float = 0  # of its last request


class _Tenant:
    """One principal's callers, by session. Requests of the protocol without sessions share one."""

    def __init__(self, control: Control, principal: Principal, idle_seconds: float) -> None:
        self._control, self._principal, self._idle_seconds = control, principal, idle_seconds
        self._visits: dict[str | None, _Visit] = {}
        self._sessions = StreamableHTTPSessionManager(
            Service(self._caller).server,
            session_idle_timeout=idle_seconds,
            max_request_body_size=MAX_REQUEST_BYTES,
            max_sessions=MAX_SESSIONS,
        )
        self._ready, self._closing = asyncio.Event(), asyncio.Event()
        self._owner = asyncio.create_task(self._run())

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._ready.wait()
        await self._sessions.handle_request(scope, receive, send)
        if scope["method"] == "DELETE" and (session_id := Headers(scope=scope).get(MCP_SESSION_ID_HEADER)):
            await self._end([session_id])

    async def aclose(self) -> None:
        self._closing.set()
        await self._owner

    async def _run(self) -> None:
        async with self._sessions.run():
            self._ready.set()
            while not self._closing.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), self._idle_seconds / 10)
                long_ago = time.monotonic() - self._idle_seconds
                await self._end([key for key, it in self._visits.items() if not it.requests and it.ended_at < long_ago])
        await self._end(list(self._visits))

    async def _end(self, keys: list[str | None]) -> None:
        ending = [self._visits.pop(key).caller.aclose() for key in keys if key in self._visits]
        for error in await asyncio.gather(*ending, return_exceptions=True):
            if isinstance(error, Exception):
                _log.warning("Cannot close an MCP session: %s", explained(error).message)

    @contextmanager
    def _caller(self, context: Context) -> Iterator[Caller]:
        key = None if is_modern(context) or not context.request else context.request.headers.get(MCP_SESSION_ID_HEADER)
        if key not in self._visits:
            self._visits[key] = _Visit(self._new_caller())
        visit = self._visits[key]
        visit.requests += 1
        try:
            yield visit.caller
        finally:
            visit.requests, visit.ended_at = visit.requests - 1, time.monotonic()

    def _new_caller(self) -> Caller:
        control, principal = self._control, self._principal
        # Whoever holds such a token can answer through /v1/ops anyway, so a form gives it nothing new.
        person = structs.replace(principal, surface="http") if "interactions.write" in principal.grants else None
        session = ClientSession(control.node, principal.name, os.getcwd(), own=True, upstream=True, warn=_log.warning)
        return Caller(control, principal, person, session)
