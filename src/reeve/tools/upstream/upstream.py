"""One server as one version of its entry describes it: connected on demand, and tried again with back-off."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from reeve.core.clock import seconds
from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import McpServer
from reeve.tools.upstream.connection import Connection, Transport
from reeve.tools.upstream.offers import Offer, offers
from reeve.tools.upstream.tool import UpstreamTool

FIRST_PAUSE_SECONDS = 1.0
LONGEST_PAUSE_SECONDS = 300.0
LATER_WAIT_SECONDS = 2.0  # how long any attempt but the first holds up turns; it then goes on without them


class Upstream:
    def __init__(
        self, name: str, entry: McpServer, transport: Callable[[], Transport], follow_config: Callable[[], object]
    ) -> None:
        """`follow_config` retires this upstream if its entry has changed."""
        self.name, self.entry = name, entry
        self._transport, self._follow_config = transport, follow_config
        self._connections: list[Connection] = []  # the last is in use, and the others are finishing their calls
        self._attempt: asyncio.Task[None] | None = None
        self._tools: dict[str, UpstreamTool] = {}
        self._failure = ""
        self._pause = self._retry_at = self._attempted_at = 0.0
        self._warnings: dict[str, bool] = {}  # each that holds now, and whether it has been given
        self._retired = False

    @property
    def connected(self) -> bool:
        return any(not connection.closed for connection in self._connections)

    async def tools(self, warn: Callable[[str], None]) -> list[UpstreamTool]:
        await self._prepare(in_full=not (self._failure or self._tools))
        for warning in [warning for warning, given in self._warnings.items() if not given]:
            self._warnings[warning] = True
            warn(warning)
        return list(self._tools.values())

    def check_entry(self) -> None:
        self._follow_config()
        if self._retired:
            message = f"The settings of MCP server `{self.name}` have changed. Its tools are back in the next turn."
            raise ReeveError("failed_precondition", message)

    async def connection(self, offer: Offer) -> Connection:
        """One on which the tool is still what it was judged to be."""
        await self._prepare(in_full=True)
        self.check_entry()
        if self._failure:
            raise ReeveError("unavailable", f"Nothing was sent. {self._failure}")
        current = self._tools.get(offer.spec.name)
        if current is None or current.offer.effect != offer.effect:
            raise ReeveError("not_found", f"MCP server `{self.name}` has withdrawn or changed this tool.")
        return self._connections[-1]

    def retire(self) -> None:
        """Let the calls in flight finish, and take no more."""
        self._retired = True
        if self._attempt:
            self._attempt.cancel()
        for connection in self._connections:
            connection.retire()

    async def aclose(self) -> None:
        self.retire()
        await asyncio.gather(*(connection.aclose() for connection in self._connections))
        if self._attempt:
            await asyncio.wait([self._attempt])

    async def _prepare(self, *, in_full: bool) -> None:
        """All callers share one attempt, and none of them can cancel it."""
        if self._attempt is None or self._attempt.done():
            fresh = self._connections and self._connections[-1].fresh
            if fresh or self._retired or time.monotonic() < self._retry_at:
                return
            self._attempt, self._attempted_at = asyncio.create_task(self._refresh()), time.monotonic()
        patience = None if in_full else max(0, self._attempted_at + LATER_WAIT_SECONDS - time.monotonic())
        await asyncio.wait([self._attempt], timeout=patience)

    async def _refresh(self) -> None:
        try:
            listed = await self._list()
        except ReeveError as error:
            self._fail(f"MCP server `{self.name}` is unavailable: {error.message}")
            return
        offered, warnings = offers(self.name, self.entry, listed)
        self._tools = {offer.spec.name: UpstreamTool(self, offer) for offer in offered}
        self._warnings = {warning: self._warnings.get(warning, False) for warning in warnings}
        self._failure, self._pause = "", 0.0

    async def _list(self) -> list[Any]:
        if self._connections and self._connections[-1].usable:
            with suppress(ReeveError):  # it may only have restarted, or forgotten an idle session
                return await self._connections[-1].list_tools()
        connection = Connection(self._transport(), seconds(self.entry.startup_timeout))
        self._connections = [*(it for it in self._connections if not it.closed), connection]
        return await connection.list_tools()

    def _fail(self, failure: str) -> None:
        if not self._failure:
            self._warnings = {failure: False}
        self._failure, self._tools = failure, {}
        self._pause = min(self._pause * 2 or FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
        self._retry_at = time.monotonic() + self._pause
