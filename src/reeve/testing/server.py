"""A model server on loopback that follows a script."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import msgspec

from reeve.testing.history import tool_results
from reeve.testing.steps import Answer, Failure, say
from reeve.testing.streams import STREAMS

Step = Answer | Failure | Callable[["ScriptedModel"], "Step"]


@dataclass
class Received:
    """One request for inference. The times are from `time.monotonic`."""

    path: str
    headers: dict[str, str] = field(repr=False)  # names in lower case
    raw: bytes = field(repr=False)
    arrived: float
    answered: float | None = None

    @cached_property
    def body(self) -> dict[str, Any]:
        return msgspec.json.decode(self.raw, type=dict[str, Any])


class ScriptedModel:
    """Speaks streamed Chat Completions, Responses and Anthropic Messages. Each request takes the next step."""

    def __init__(self) -> None:
        self.requests: list[Received] = []
        self._steps: deque[Step] = deque()
        self._server = _Server(("127.0.0.1", 0), partial(_Handler, self))
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps: Step) -> None:
        """Replace what is left of the script. Past its end the model says "finished".

        A step may be a function that takes this model and returns a step. It has a thread to itself, so it may block.
        """
        self._steps = deque(steps)

    def results(self) -> list[str]:
        """The text of each tool result in the latest request, in the order of the calls."""
        return tool_results(self.requests[-1].body)

    def saw(self, text: str) -> bool:
        """Whether any request held `text`, in a message or in a call's arguments."""
        spellings = {text}
        for _ in range(2):  # arguments are JSON inside JSON
            spellings |= {json.dumps(s, ensure_ascii=plain)[1:-1] for s in spellings for plain in (True, False)}
        return any(spelling.encode() in request.raw for spelling in spellings for request in self.requests)

    def _next(self) -> Answer | Failure:
        try:
            step = self._steps.popleft()
        except IndexError:
            return say("finished")
        while callable(step):
            step = step(self)
        return step


def _as_offered(answer: Answer, body: dict[str, Any]) -> Answer:
    """Claude Code offers Reeve's tools under longer names, and one script should serve every agent."""
    names = {name.removeprefix("mcp__reeve__"): name for it in body.get("tools") or () if (name := it.get("name"))}
    return msgspec.structs.replace(answer, calls=tuple((names.get(tool, tool), given) for tool, given in answer.calls))


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, model: ScriptedModel, *connection: Any) -> None:
        self._model = model
        with suppress(ConnectionError):  # tests kill clients
            super().__init__(*connection)

    def log_message(self, *_: Any) -> None:
        """Tests read `requests` instead."""

    def do_GET(self) -> None:
        if self.path.partition("?")[0] == "/v1/models":
            listing = {"object": "list", "data": [{"id": "scripted", "object": "model"}], "has_more": False}
            self._send(200, "application/json", json.dumps(listing))
        else:
            self._refuse(Failure(404, f"nothing is served at {self.path}"))

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        arrived, path = time.monotonic(), self.path.partition("?")[0]
        if path not in STREAMS:
            return self._refuse(Failure(404, f"nothing is served at {path}"))
        request = Received(path, {name.lower(): value for name, value in self.headers.items()}, raw, arrived)
        self._model.requests.append(request)
        try:
            # Not `request.body`: to keep every decoded history would slow a long run with garbage collection.
            body = msgspec.json.decode(raw, type=dict[str, Any])
            tool_results(body)
        except (ValueError, KeyError, msgspec.DecodeError) as error:
            step: Answer | Failure = Failure(400, f"invalid request: {error}")
        else:
            step = self._model._next()
        if isinstance(step, Failure):
            request.answered = time.monotonic()
            return self._refuse(step)
        stream = "".join(STREAMS[path](_as_offered(step, body), body.get("model", "")))
        request.answered = time.monotonic()
        return self._send(200, "text/event-stream", stream)

    def _refuse(self, failure: Failure) -> None:
        error = {"type": "error", "error": {"type": "api_error", "message": failure.message}}
        wait = "" if failure.retry_after is None else f"Retry-After: {failure.retry_after}\r\n"
        self._send(failure.status, "application/json", json.dumps(error), wait)

    def _send(self, status: int, content_type: str, text: str, more_headers: str = "") -> None:
        """One write, so that the client is woken once."""
        content = text.encode()
        headers = f"Content-Type: {content_type}\r\nContent-Length: {len(content)}\r\n{more_headers}"
        self.wfile.write(f"HTTP/1.1 {status} Scripted\r\n{headers}\r\n".encode() + content)
