"""The MCP servers that an editor brings to a session. They are upstreams like those in the config."""

from collections.abc import Sequence

from acp import schema

from reeve.core.mcp_servers import McpServer
from reeve.core.text import shorten
from reeve.runtime.node import Node


class GuestServers:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._entries: dict[str, dict[str, McpServer]] = {}

    def admit(self, thread_id: str, cwd: str, offered: Sequence[object]) -> list[str]:
        """Replace the thread's servers. One that cannot be used costs only its own tools, and gives a warning."""
        entries, warnings = dict[str, McpServer](), []
        configured = self._node.store.config().mcp_servers
        for server in offered:
            name = getattr(server, "name", "")
            try:
                if name in configured or name in entries:  # or a rule for one would let the other's tools run
                    raise ValueError("another server has that name")
                entries[name] = _entry(server, cwd)
            except ValueError as error:
                warnings.append(f"The editor's MCP server {shorten(name, 80)!r} is left out: {error}.")
        self._entries[thread_id] = entries
        if thread_id not in self._node.guest_servers:
            self._node.guest_servers[thread_id] = self._node.upstreams(lambda: self._entries.get(thread_id, {}))
        return warnings

    async def dismiss(self, thread_id: str) -> None:
        self._entries.pop(thread_id, None)
        if upstreams := self._node.guest_servers.pop(thread_id, None):
            await upstreams.aclose()


def _entry(server: object, cwd: str) -> McpServer:
    match server:
        case schema.McpServerStdio():
            env = {variable.name: variable.value for variable in server.env}
            return McpServer(command=(server.command, *server.args), env={**env}, cwd=cwd)
        case schema.HttpMcpServer():
            return McpServer(url=server.url, headers={header.name: header.value for header in server.headers})
    raise ValueError("Reeve connects only over stdio and streamable HTTP")
