"""Clients of Reeve's MCP server: the official one on either transport, and one that writes lines itself."""

import asyncio
import json
import socket
import subprocess
from contextlib import aclosing, asynccontextmanager

import httpx2
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from support.installation import BIN

from reeve.control.control import Control
from reeve.control.principals import MODEL_GRANTS, Principal
from reeve.core.home import Home
from reeve.mcp.streamable import mcp_app
from reeve.runtime.dispatch import InProcess
from reeve.runtime.node import Node

OLD, NEW = "2025-11-25", "2026-07-28"
MODES = {OLD: "legacy", NEW: "auto"}
HELLO = {"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def over_stdio(reeve, *arguments, era=OLD, **options):
    server = StdioServerParameters(command=str(BIN / "reeve"), args=["mcp", *arguments], env=reeve.env, cwd=reeve.work)
    return Client(server, mode=MODES[era], **options)


class Served:
    """`/mcp` in the test's own process. A bearer token is a name, and then any grants beyond a model's."""

    def __init__(self, url, node):
        self.url, self.node = url, node

    def http(self, token="bot"):
        return httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False)

    @asynccontextmanager
    async def client(self, token="bot", era=OLD, **options):
        async with (
            self.http(token) as http,
            Client(streamable_http_client(self.url, http_client=http), mode=MODES[era], **options) as client,
        ):
            yield client


@asynccontextmanager
async def served(reeve, **limits):
    async def front(scope, receive, send):
        _, name, *grants = dict(scope["headers"])[b"authorization"].decode().split()
        await app(scope | {"state": {"principal": Principal(name, "mcp", MODEL_GRANTS.union(grants))}}, receive, send)

    async with (
        Node(Home(reeve.home), reeve.env) as node,
        aclosing(InProcess(node)) as dispatcher,
        aclosing(Control(node, dispatcher)) as control,
        mcp_app(control, **limits) as app,
    ):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = uvicorn.Server(uvicorn.Config(front, lifespan="off", log_config=None, timeout_graceful_shutdown=1))
            serving = asyncio.create_task(server.serve([listener]))
            try:
                yield Served(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", node)
            finally:
                server.should_exit = True
                await serving


class Lines:
    """For what the official client cannot say: tasks, and mistakes."""

    def __init__(self, reeve, *arguments, era=OLD, capabilities=None):
        self.child = reeve.start("mcp", *arguments, stdin=subprocess.PIPE)
        self._envelope, self._sent, self.others = {}, 0, []
        if era == OLD:
            self.greeting = self.result("initialize", **HELLO | {"capabilities": capabilities or {}})
            self.send(method="notifications/initialized")
        else:
            self.declare(capabilities or {})

    def declare(self, capabilities):
        meta = {"protocolVersion": NEW, "clientCapabilities": capabilities}
        self._envelope = {"_meta": {f"io.modelcontextprotocol/{key}": it for key, it in meta.items()}}

    def write(self, line):
        self.child.stdin.write(line + "\n")
        self.child.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def next(self, **wanted):
        """The next message with these members. Those before it go to `others`."""
        while not wanted.items() <= (message := json.loads(self.child.stdout.readline())).items():
            self.others.append(message)
        return message

    def begin(self, method, **params):
        self._sent += 1
        self.send(id=f"r{self._sent}", method=method, params=self._envelope | params)
        return f"r{self._sent}"

    def result(self, method, **params):
        reply = self.next(id=self.begin(method, **params))
        assert "result" in reply, reply
        return reply["result"]

    def error(self, method, **params):
        return self.next(id=self.begin(method, **params))["error"]

    def call(self, name, **arguments):
        return self.result("tools/call", name=name, arguments=arguments)
