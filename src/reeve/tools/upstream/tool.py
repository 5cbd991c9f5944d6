"""One tool of an MCP server, as the gate sees it."""

import hashlib
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Protocol

import msgspec

from reeve.core.actions import Action
from reeve.core.clock import seconds
from reeve.core.mcp_servers import McpServer
from reeve.tools.outward import mcp_part
from reeve.tools.tool import Arguments, Job, Result
from reeve.tools.upstream.connection import Connection, Unanswered
from reeve.tools.upstream.offers import Offer
from reeve.tools.upstream.results import result_of

_LOOK_FIRST = "It may have run. Look before you repeat it."


class Server(Protocol):
    name: str
    entry: McpServer

    def check_entry(self) -> None: ...

    async def connection(self, offer: Offer) -> Connection: ...


class UpstreamTool:
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {"*": "text"}

    def __init__(self, server: Server, offer: Offer) -> None:
        self.spec, self.offer, self._server = offer.spec, offer, server

    async def describe(self, arguments: Arguments) -> Action:
        self._server.check_entry()
        part = mcp_part(self._server.name, self.offer.original, self._to_send(arguments), self.offer.effect)
        state = hashlib.sha256(msgspec.json.encode(self._server.entry, order="sorted")).hexdigest()
        return Action(title=part.text, parts=(part,), state=state)

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        """Connecting now keeps a server that cannot be reached from leaving an intent with an unknown outcome."""
        await self._server.connection(self.offer)
        return self.offer.effect

    async def run(self, arguments: Arguments, job: Job) -> Result:
        connection = await self._server.connection(self.offer)
        timeout = seconds(self._server.entry.timeout)
        try:
            answer = await connection.call(self.offer.original, self._to_send(arguments), timeout)
        except Unanswered as why:
            summary = f"No result came from MCP server `{self._server.name}`: {why} {_LOOK_FIRST}"
            return Result(status="unknown", summary=summary)
        return result_of(answer, self.offer.settings.max_result_bytes)

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        if job.witness == "read":
            return None
        return Result(
            status="unknown", summary=f"The answer of MCP server `{self._server.name}` was lost. {_LOOK_FIRST}"
        )

    def _to_send(self, arguments: Arguments) -> dict[str, Any]:
        pinned: dict[str, Any] = msgspec.to_builtins(self.offer.settings.pin)
        # Some servers match names in any case, so `Project` could override `project`.
        taken = {name.casefold() for name in pinned}
        given = {self.offer.aliases.get(name, name): value for name, value in arguments.items()}
        return {name: value for name, value in given.items() if name.casefold() not in taken} | pinned
