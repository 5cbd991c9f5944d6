"""Every configured MCP server, kept connected for all the turns of one runtime."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from reeve.core.mcp_servers import McpServer
from reeve.tools.tool import Tool

if TYPE_CHECKING:
    from reeve.tools.upstream.upstream import Upstream


class Upstreams:
    def __init__(
        self,
        entries: Callable[[], Mapping[str, McpServer]],
        *,
        env: Mapping[str, str],
        secret: Callable[[str], str],
        authorize: Callable[[str, str], Awaitable[bool]] | None = None,
    ) -> None:
        """`authorize` is given a normalised URL and the server's name before each HTTP connection."""
        self._entries, self._env, self._secret, self._authorize = entries, env, secret, authorize
        self._current: dict[str, Upstream] = {}
        self._retired: list[Upstream] = []  # until their last calls end
        self._closed = False

    async def tools(self, warn: Callable[[str], None]) -> list[Tool]:
        """The tools of every server that works, by server and then by name. Each warning is given once."""
        upstreams = self._follow_config()
        offered: dict[str, Tool] = {}
        for tools in await asyncio.gather(*(upstream.tools(warn) for upstream in upstreams)):
            for tool in tools:
                offered.setdefault(tool.spec.name, tool)
        return list(offered.values())

    async def aclose(self) -> None:
        self._closed = True
        self._follow_config()
        await asyncio.gather(*(upstream.aclose() for upstream in self._retired))

    def _follow_config(self) -> list["Upstream"]:
        entries = {} if self._closed else self._entries()
        for name, upstream in list(self._current.items()):
            if entries.get(name) != upstream.entry:
                upstream.retire()
                self._retired = [*(it for it in self._retired if it.connected), self._current.pop(name)]
        for name in entries.keys() - self._current.keys():
            self._current[name] = self._upstream(name, entries[name])
        return [self._current[name] for name in sorted(entries)]

    def _upstream(self, name: str, entry: McpServer) -> "Upstream":
        from reeve.tools.upstream.endpoint import Endpoint
        from reeve.tools.upstream.process import Process
        from reeve.tools.upstream.upstream import Upstream

        if entry.url is None:
            return Upstream(name, entry, partial(Process, entry, self._env, self._secret), self._follow_config)
        endpoint = partial(Endpoint, name, entry, self._env, self._secret, self._authorize)
        return Upstream(name, entry, endpoint, self._follow_config)
