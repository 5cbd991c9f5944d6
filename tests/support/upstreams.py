"""Real MCP servers to stand behind Reeve. Run as a script, this file is the server.

`plain` writes the protocol itself, so it starts at once and can misbehave. `sdk` is built on the official SDK.
Both take a folder, in which they note their process ids in `pids` and each call in `calls`.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path


def command(folder, kind="plain"):
    """For `command = ...`. A `plain` server lists what `tools.json` in the folder holds, if there is one."""
    return (sys.executable, __file__, kind, str(folder))


def table(name, folder, kind="plain", extra=""):
    """The same, as text for `config.toml`."""
    return f"[mcp_servers.{name}]\ncommand = {json.dumps(command(folder, kind))}\n{extra}\n"


@contextmanager
def http_server(folder, kind="sdk", port=0):
    """An `sdk` server on loopback, or a `modern` one that refuses the older handshake. Gives its URL."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        child = subprocess.Popen([*command(folder, kind), str(fd)], pass_fds=[fd])
    try:
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        child.kill()
        child.wait()


def calls(folder):
    """Each call that arrived, as `[name, arguments]`."""
    return _noted(folder, "calls")


def pids(folder):
    return _noted(folder, "pids")


def _noted(folder, name):
    path = Path(folder, name)
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def _note(folder, name, value):
    with Path(folder, name).open("a") as file:
        file.write(json.dumps(value) + "\n")


def _text(text):
    return {"content": [{"type": "text", "text": text}]}


def _tool(name, annotations=None, **properties):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}
    return {"name": name, "description": f"The {name} tool.", "inputSchema": schema, "annotations": annotations}


TOOLS = [
    _tool("echo", text="string", project="string"),  # answers with its arguments, as does any tool not handled below
    _tool("look", {"readOnlyHint": True}),
    _tool("add", {"destructiveHint": False}),
    _tool("drop", {"destructiveHint": True}),
    _tool("reply", result="object", error="object"),  # answers with exactly that
    _tool("read", path="string"),  # answers with a file's text
    _tool("surroundings"),  # its environment and directory
    _tool("wait"),  # answers once `go` exists in the folder
    _tool("crash"),
    _tool("grow"),  # adds the tool `grown`, and says so
    _tool("dig_in"),  # starts a child, and from then on both ignore SIGTERM and the end of input
]


class Plain:
    def __init__(self, folder):
        self.folder, self.lock, self.stubborn = folder, threading.Lock(), False
        listed = Path(folder, "tools.json")
        self.tools = json.loads(listed.read_text()) if listed.exists() else list(TOOLS)

    def serve(self):
        print("A banner on the wrong stream", flush=True)
        for line in sys.stdin:
            if "id" in (request := json.loads(line)):
                threading.Thread(target=self.answer, args=(request,), daemon=True).start()
        time.sleep(100 if self.stubborn else 0)

    def send(self, **message):
        with self.lock:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def answer(self, request):
        params = request.get("params", {})
        if request["method"] == "initialize":
            about = {"serverInfo": {"name": "plain", "version": "1"}, "capabilities": {"tools": {"listChanged": True}}}
            reply = {"result": {"protocolVersion": "2025-06-18", **about}}
        elif request["method"] == "tools/list":
            end = int(params.get("cursor", 0)) + 5
            more = {"nextCursor": str(end)} if end < len(self.tools) else {}
            reply = {"result": {"tools": self.tools[end - 5 : end], **more}}
        else:
            name, arguments = params["name"], params.get("arguments", {})
            _note(self.folder, "calls", [name, arguments])
            reply = arguments if name == "reply" else {"result": _text(self.call(name, arguments))}
        self.send(id=request["id"], **reply)

    def call(self, name, arguments):
        match name:
            case "read":
                return Path(arguments["path"]).read_text()
            case "surroundings":
                return json.dumps({"env": dict(os.environ), "cwd": os.getcwd()})
            case "wait":
                while not Path(self.folder, "go").exists():
                    time.sleep(0.01)
            case "crash":
                os._exit(3)
            case "grow":
                self.tools.append(_tool("grown"))
                self.send(method="notifications/tools/list_changed")
            case "dig_in":
                self.stubborn = True
                _note(self.folder, "pids", subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 100"]).pid)
        return json.dumps(arguments)


def _sdk_server(folder):
    import anyio
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("sdk", log_level="CRITICAL")

    @server.tool(title="Add up", annotations={"readOnlyHint": True})
    def total(numbers: list[int]) -> int:
        """Add numbers."""
        _note(folder, "calls", ["total", {"numbers": numbers}])
        return sum(numbers)

    @server.tool()
    def header(name: str, context: Context) -> str:
        return context.request_context.request.headers.get(name, "")

    @server.tool()
    async def grow(context: Context) -> None:
        server.add_tool(lambda: "new", name="grown")
        await context.notify_tools_changed()
        await context.session.send_tool_list_changed()

    @server.tool()
    async def wait() -> None:
        _note(folder, "calls", ["wait", {}])
        await anyio.sleep_forever()

    @server.tool()
    def crash() -> None:
        _note(folder, "calls", ["crash", {}])
        os._exit(3)

    return server


def _serve_http(server, fd, *, modern):
    import uvicorn
    from starlette.responses import Response

    app = server.streamable_http_app()

    async def front(scope, receive, send):
        refused = modern and scope["type"] == "http" and b"mcp-method" not in dict(scope["headers"])
        await (Response(status_code=400) if refused else app)(scope, receive, send)

    uvicorn.Server(uvicorn.Config(front, log_level="critical")).run([socket.socket(fileno=fd)])


def _main(kind, folder, fd=None):
    _note(folder, "pids", os.getpid())
    if kind == "plain":
        plain = Plain(folder)
        signal.signal(signal.SIGTERM, lambda *_: plain.stubborn or os._exit(0))
        plain.serve()
    elif fd:
        _serve_http(_sdk_server(folder), int(fd), modern=kind == "modern")
    else:
        _sdk_server(folder).run()


if __name__ == "__main__":
    _main(*sys.argv[1:])
