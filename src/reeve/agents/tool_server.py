"""An exchange's tools, for an agent in another process."""

import asyncio
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from reeve.agents.exchange import Exchange
from reeve.gate.asking import Parked
from reeve.gate.permits import Outcome

if TYPE_CHECKING:
    from mcp.server import Server

SERVER_NAME = "reeve"
_HELD = "Held until a person answers. It has not run. Stop here: you will be told what became of it."
_HALTED = "Reeve is ending this turn. Stop here."


class ToolServer:
    """An exception from the gate cannot cross to the agent, so it is kept, and raised on leaving the `async with`.

    Meanwhile `stopped` is set, and that call and each later one get a refusal. The adapter then stops its program.
    """

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._calls: set[asyncio.Task[Outcome]] = set()
        self._in_order = asyncio.Lock()
        self._cause: Exception | None = None
        self.stopped = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.stopped.set()
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        if self._cause and isinstance(error, Exception | None):  # it outranks a fault in stopping, not a cancellation
            raise self._cause

    def stop(self, cause: Exception) -> None:
        """The first cause is the one that is raised."""
        self._cause = self._cause or cause
        self.stopped.set()

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> Outcome:
        """An agent that gives up on a call ends only its own wait: the gate still takes the call to its outcome."""
        call = asyncio.create_task(self._pass(tool, arguments))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        return await asyncio.shield(call)

    def mcp(self) -> "Server[Any]":
        """For any of the SDK's transports."""
        import mcp_types as types
        from mcp.server import Server

        async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
            return types.ListToolsResult.model_validate(self.listing())

        async def call_tool(_context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
            return types.CallToolResult.model_validate(await self.result(params.name, params.arguments or {}))

        return Server(SERVER_NAME, on_list_tools=list_tools, on_call_tool=call_tool)

    def listing(self) -> dict[str, Any]:
        """MCP's answer to `tools/list`."""
        tools = self._exchange.tools
        return {"tools": [{"name": it.name, "description": it.description, "inputSchema": it.schema} for it in tools]}

    async def result(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """MCP's answer to `tools/call`."""
        outcome = await self.call(tool, arguments)
        return {"content": [{"type": "text", "text": outcome.text}], "isError": not outcome.ok}

    async def _pass(self, tool: str, arguments: Mapping[str, Any]) -> Outcome:
        async with self._in_order:
            if self.stopped.is_set():
                return Outcome(ok=False, text=f"Not run. {_HALTED}")
            try:
                return await self._exchange.call(tool, arguments)
            except Exception as error:
                self.stop(error)
                return Outcome(ok=False, text=_HELD if isinstance(error, Parked) else _HALTED)
