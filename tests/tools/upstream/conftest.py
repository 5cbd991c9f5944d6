import asyncio
import os

import jsonschema_rs
import pytest
from support import upstreams
from support.tool_calls import Job

from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import McpServer
from reeve.tools.upstream.pool import Upstreams


class Desk:
    """A pool whose tools are called as the gate calls them, each time from a new task."""

    def __init__(self, folder, runner):
        self.folder, self.wait = folder, runner.run
        self.entries, self.secrets, self.warnings, self.asked, self.verdict = {}, {}, [], [], lambda: True
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "UNRELATED": "private"}
        self.pool = Upstreams(lambda: self.entries, env=self.env, secret=self._secret, authorize=self._authorize)

    def add(self, name="s", **settings):
        plain = {} if "url" in settings else {"command": upstreams.command(self.folder)}
        self.entries[name] = McpServer(**plain | settings)

    async def listed(self):
        return {tool.spec.name: tool for tool in await self.pool.tools(self.warnings.append)}

    def tools(self):
        return self.wait(self.listed())

    async def run(self, tool, arguments):
        jsonschema_rs.validate(tool.spec.schema, arguments)
        return await tool.run(arguments, Job(witness=await tool.witness(arguments, "call")))

    def call(self, tool, /, **arguments):
        return self.wait(self.run(self.tools()[tool] if isinstance(tool, str) else tool, arguments))

    def describe(self, name, /, **arguments):
        return self.wait(self.tools()[name].describe(arguments))

    def eventually(self, name):
        async def poll():
            async with asyncio.timeout(60):
                while name not in await self.listed():  # noqa: ASYNC110
                    await asyncio.sleep(0.02)

        self.wait(poll())

    def _secret(self, name):
        if name not in self.secrets:
            raise ReeveError("not_found", f"The vault has no secret {name!r}.")
        return self.secrets[name]

    async def _authorize(self, url, name):
        self.asked.append((url, name))
        return self.verdict()


@pytest.fixture
def desk(tmp_path):
    with asyncio.Runner() as runner:
        desk = Desk(tmp_path.resolve(), runner)
        yield desk
        desk.wait(desk.pool.aclose())
        assert desk.wait(_other_tasks()) == []


async def _other_tasks():
    return [task for task in asyncio.all_tasks() if task is not asyncio.current_task()]
