"""A server that answers with exactly the bytes a test gives it, and a way to ask it through the backend."""

import asyncio
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from reeve.backends.local import LocalBackend
from reeve.core.config import parse_config
from reeve.core.conversation import Prompt, Request, ToolSpec
from reeve.models.failures import Patience

APIS = ["openai-chat", "openai-responses", "anthropic"]
HASTY = Patience(first_pause=0.001, trailer=0.1)
LOOK = ToolSpec("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}})
HELLO = (Prompt("hello"),)


class Screen:
    """What a user would see of a reply."""

    def __init__(self):
        self.shown, self.notices = "", []

    def text(self, delta):
        self.shown += delta

    def notice(self, message):
        self.shown = ""
        self.notices.append(message)


def backend(config="", env=None, patience=HASTY, secrets=None, spending=()):
    parsed = parse_config(config, "config.toml")
    return LocalBackend(
        lambda: parsed, env or {}, (secrets or {}).__getitem__, lambda: spending, None, patience=patience
    )


def provider(url, api="openai-chat", more=""):
    return f'[providers.work]\napi = "{api}"\nbase_url = "{url}{"" if api == "anthropic" else "/v1"}"\n{more}\n'


def request(messages=HELLO, model="work/m"):
    return Request(model=model, system="Be careful.", messages=tuple(messages), tools=(LOOK,), cache_key="th_1")


def using(backend, work):
    async def run():
        try:
            return await work(backend)
        finally:
            await backend.close()

    return asyncio.run(run())


def ask(backend, messages=HELLO, model="work/m", screen=None):
    return using(backend, lambda backend: backend.complete(request(messages, model), screen or Screen()))


def sse(*events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events).encode()


def chat(*deltas, finish="stop", **more):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return sse(*chunks, {"choices": [{"delta": {}, "finish_reason": finish}], **more}, "[DONE]")


def respond(content, *, status=200, then="end", **headers):
    """`then` is "end", "cut" (drop the connection), "stall" (wait for the client to leave) or "repeat"."""
    if not isinstance(content, bytes):
        content, headers = json.dumps(content).encode(), {"content_type": "application/json"} | headers
    return status, {"content_type": "text/event-stream"} | headers, content, then


class RawServer(ThreadingHTTPServer):
    """Gives its `responses` in order and repeats the last, or asks `route(path, body)` if a test sets one."""

    route = None

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.responses, self.paths, self.bodies, self.headers, self.clients = [], [], [], [], set()
        self.abandoned = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def give(self, *responses):
        self.responses = [each if isinstance(each, tuple) else respond(each) for each in responses]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "null")
        server.paths.append(self.path)
        server.bodies.append(body)
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        server.clients.add(self.client_address)
        if server.route:
            server.give(server.route(self.path, body))
        status, headers, content, then = server.responses.pop(0) if server.responses[1:] else server.responses[0]
        self.send_response(status)
        for name, value in (headers | {"transfer_encoding": "chunked"}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        chunk = b"%x\r\n%b\r\n" % (len(content), content) if content else b""
        self.wfile.write(chunk + (b"0\r\n\r\n" if then == "end" else b""))
        while then == "repeat":
            self.wfile.write(chunk)
        if then == "stall":
            self.rfile.read(1)
            server.abandoned.set()
        self.close_connection = then != "end"

    def do_GET(self):
        self.do_POST()
