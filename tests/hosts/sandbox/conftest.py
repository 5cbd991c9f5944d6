import os
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.installation import until
from support.sandboxes import Engine, Site


@pytest.fixture(scope="session")
def engine(need):
    need("podman"), need("runc")
    root = Path(tempfile.mkdtemp(prefix="rv")).resolve()  # short, for the names of sockets
    engine = Engine(root)
    yield engine
    until(lambda: not engine.containers())
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture(scope="session")
def docker_env(need, engine):
    """The docker client, against podman's service."""
    need("docker")
    socket, env = engine.root / "api", engine.env | {"HOME": str(engine.root)}
    with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"], env=env) as service:
        until(socket.exists)
        yield {"DOCKER_HOST": f"unix://{socket}"}
        until(lambda: not engine.containers())
        service.terminate()


@pytest.fixture
def site(request, need):
    """Under bubblewrap, unless a test names runtimes as indirect parameters."""
    runtime = getattr(request, "param", "bubblewrap")
    need({"bubblewrap": "bwrap", "gvisor": "runsc"}.get(runtime, runtime))
    env = {}
    if runtime != "bubblewrap":
        env = request.getfixturevalue("docker_env") if runtime == "docker" else request.getfixturevalue("engine").env
    if runtime == "gvisor" and os.geteuid():
        pytest.skip("runsc needs root under podman")
    with tempfile.TemporaryDirectory(prefix="rv") as root, Site(Path(root).resolve(), runtime, env) as site:
        yield site


class _Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.headers)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"served {self.path}\n".encode() + body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def new_server():
    servers = []

    def start():
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), _Echo))
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
