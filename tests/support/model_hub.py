"""A Hugging Face hub on loopback that serves one repository from local files."""

import hashlib
import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "acme/tiny"
_COMMIT = "a" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.requests.append((self.command, path))
        file = path.partition(f"/{NAME}/resolve/{_COMMIT}/")[2]
        if file in hub.files:
            self._start(200, hub.size(file), {"X-Repo-Commit": _COMMIT, "ETag": _etag(file)})
            if self.command == "GET":
                self._send_file(file)
        elif path.startswith(f"/api/models/{NAME}/tree/"):
            self._send_json([{"type": "file", "path": f, "size": hub.size(f), "oid": _etag(f)} for f in hub.files])
        elif path.startswith(f"/api/models/{NAME}"):
            self._send_json({"id": NAME, "sha": _COMMIT})
        else:
            self._start(404, 0, {"X-Error-Code": "RepoNotFound"})

    do_GET = do_HEAD  # noqa: N815

    def _start(self, status, length, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": length}).items():
            self.send_header(key, value)
        self.end_headers()

    def _send_json(self, value):
        body = json.dumps(value).encode()
        self._start(200, len(body), {})
        self.wfile.write(body)

    def _send_file(self, file):
        if file == self.server.stall_on:
            self.server.stalled.set()
            self.rfile.read()  # until the client hangs up
            return
        with self.server.files[file].open("rb") as source:
            shutil.copyfileobj(source, self.wfile)

    def log_message(self, *_):
        pass


def _etag(file):
    return hashlib.sha1(file.encode()).hexdigest()


class _Hub(ThreadingHTTPServer):
    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.claimed_sizes, self.requests = files, {}, []
        self.stall_on, self.stalled = None, threading.Event()

    def size(self, file):
        return self.claimed_sizes.get(file) or self.files[file].stat().st_size


@contextmanager
def serve_hub(files):
    """`files` maps each name in the repository to a local path."""
    with _Hub(files) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        try:
            yield hub
        finally:
            hub.shutdown()
