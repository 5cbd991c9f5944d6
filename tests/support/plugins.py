"""Plugins of each kind. `with KINDS[kind](reeve, need) as name:` makes `--agent NAME` follow `reeve.script`."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import urllib.request
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

import pytest
from support.installation import until
from support.sandboxes import Engine

PROGRAMS = Path(__file__).with_name("plugin_programs")
IMAGE = "localhost/reeve-test-plugin"


def install(reeve, name, script, prefix="reeve-agent"):
    """Put a shell script on the installation's PATH."""
    folder = reeve.root / "plugins"
    if not folder.exists():
        folder.mkdir()
        reeve.env["PATH"] = f"{folder}:{reeve.env['PATH']}"
    (path := folder / f"{prefix}-{name}").write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def python(program):
    return f'exec {shlex.join([sys.executable, str(program)])} "$@"'


def add_agent(reeve, name, **options):
    def toml(value):
        pairs = (f"{key} = {toml(it)}" for key, it in value.items()) if isinstance(value, dict) else None
        return f"{{{', '.join(pairs)}}}" if pairs else json.dumps(value)

    with (reeve.home / "config.toml").open("a") as config:
        config.write(f"\n[agents.{name}]\n" + "".join(f"{key} = {toml(it)}\n" for key, it in options.items()))


@contextmanager
def following_the_model(reeve):
    """Take each question that a plugin leaves in the workspace to the scripted model."""
    (folder := reeve.work / ".steps").mkdir(exist_ok=True)
    over = threading.Event()

    def consult(asked):
        with suppress(OSError):  # the test has ended
            asked.write_text("\0".join(_step(reeve.model.url, asked.read_text())))
            asked.rename(asked.with_suffix(".step"))

    def watch():
        while not over.wait(0.01):
            for asked in folder.glob("*.asked"):
                threading.Thread(target=consult, args=(asked.rename(asked.with_suffix("")),), daemon=True).start()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _step(url, heard):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": heard}]}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/v1/chat/completions", json.dumps(body).encode()) as response:
        chunks = [json.loads(line[5:]) for line in response if line.startswith(b"data: {")]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    arguments = "".join(call["function"].get("arguments", "") for it in deltas for call in it.get("tool_calls", ()))
    return "".join(it.get("content") or "" for it in deltas), json.loads(arguments)["command"] if arguments else ""


@contextmanager
def external(reeve, need, **options):
    """On the SDK, found on the PATH."""
    install(reeve, "scripted", python(PROGRAMS / "scripted.py"))
    add_agent(reeve, "scripted", **options)
    with following_the_model(reeve):
        yield "scripted"


@contextmanager
def remote(reeve, need, protocol="grpc"):
    """On the SDK, at a port of this machine, with a token."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], os.urandom(12).hex()
    command = [sys.executable, PROGRAMS / "scripted.py", "--port", str(port)]
    with subprocess.Popen(command, env=reeve.env | {"REEVE_PLUGIN_TOKEN": token}) as server, following_the_model(reeve):
        try:
            reeve("secrets", "set", "plugin-token", stdin=token)
            url = f"http://127.0.0.1:{port}"
            add_agent(reeve, "far", url=url, token_secret="plugin-token", protocol=protocol, work_dir=str(reeve.work))
            until(partial(_accepts, port))
            yield "far"
        finally:
            server.terminate()


def _accepts(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


@contextmanager
def plugin_engine(need):
    """Podman with storage of its own and `IMAGE`. No container may be left in it."""
    need("podman"), need("runc")
    root = Path(tempfile.mkdtemp(prefix="rv")).resolve()
    try:
        engine = Engine(root)
        with tarfile.open(root / "image.tar", "a") as image:
            for name in ("bare.py", "steps.py"):
                image.add(PROGRAMS / name, f"plugin/{name}")
        entrypoint = 'ENTRYPOINT ["/usr/bin/python3", "-B", "/plugin/bare.py"]'
        engine("import", "--change", entrypoint, root / "image.tar", IMAGE)
        yield engine
        until(lambda: not engine.containers())
    finally:
        shutil.rmtree(root, ignore_errors=True)


@contextmanager
def sandboxed(reeve, need, runtime="podman", engine=None, **options):
    """A plugin with no SDK, in a container. Its commands have bash, cat, mkdir, mv, rm, sleep and touch."""
    if runtime == "gvisor" and need("runsc") and os.geteuid():
        pytest.skip("runsc needs root under podman")
    with nullcontext(engine) if engine else plugin_engine(need) as engine, following_the_model(reeve):
        reeve.env |= engine.env | {"PATH": f"{reeve.env['PATH']}:{engine.env['PATH']}"}
        add_agent(reeve, "boxed", **{"image": IMAGE, "runtime": runtime} | options)
        yield "boxed"


KINDS = {
    "external": external,
    "remote": remote,
    "podman": sandboxed,
    "gvisor": partial(sandboxed, runtime="gvisor"),
}
