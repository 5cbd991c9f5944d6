"""Reeve's tools, offered to the agent as an MCP server on a socket that only this user can reach."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from acp import RequestError
from acp.connection import Connection

from reeve.agents.acp.lines import LONGEST_LINE, Lines
from reeve.agents.tool_server import SERVER_NAME, ToolServer

_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")  # they agree on all that is served here
_HOLD_SECONDS = 2


class Offer:
    def __init__(self, tools: ToolServer, folder: str) -> None:
        self._tools, self._path = tools, f"{folder}/mcp.sock"
        self._clients: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        self.calls_under_way = 0

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[dict[str, Any]]:
        """Gives the server as ACP describes one."""
        bridge = str(Path(__file__).with_name("bridge.py"))
        try:
            with closing(await asyncio.start_unix_server(self._accept, self._path, limit=LONGEST_LINE)):
                yield {"name": SERVER_NAME, "command": sys.executable, "args": ["-IS", bridge, self._path], "env": []}
        finally:
            for client, writer in self._clients.items():
                writer.transport.abort()
                client.cancel()
            await asyncio.gather(*self._clients, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients[client] = writer
        client.add_done_callback(self._clients.pop)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            async with Connection(self._answer, Lines(reader, writer, None), listening=False) as connection:
                await connection.main_loop()

    async def _answer(self, method: str, params: Any, _is_notification: bool) -> dict[str, Any]:
        match method, params:
            case "initialize", {"protocolVersion": wanted}:
                return {
                    "protocolVersion": wanted if wanted in _REVISIONS else _REVISIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": SERVER_NAME, "version": "1"},
                }
            case "ping", _:
                return {}
            case "tools/list", _:
                return self._tools.listing()
            case "tools/call", {"name": str(tool)} if isinstance(arguments := params.get("arguments") or {}, dict):
                return await self._call(tool, arguments)
            case "initialize" | "tools/call", _:
                raise RequestError.invalid_params()
        raise RequestError.method_not_found(method)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self.calls_under_way += 1
        try:
            result = await self._tools.result(tool, arguments)
        finally:
            self.calls_under_way -= 1
        if self._tools.stopped.is_set():  # a result that overtook the cancellation would go to its model
            await asyncio.sleep(_HOLD_SECONDS)
        return result
