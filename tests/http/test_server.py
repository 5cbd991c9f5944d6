"""Starting, stopping and being killed."""

import json
import resource
import signal
import socket
import ssl
import sys
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from support.installation import PARKED, sh, until
from support.serving import Server, stored, through

from reeve.testing import say

pytestmark = pytest.mark.heavy

SLOW = "echo ran >> count; until [ -e release ]; do sleep 0.05; done; echo over"


def certificate(folder, name="server", password=None):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    start, end = (datetime.now(UTC) + timedelta(days=days) for days in (-1, 1))
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, start, end)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    sealing = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    pem, paths = serialization.Encoding.PEM, (folder / f"{name}.crt", folder / f"{name}.key")
    paths[0].write_bytes(signed.public_bytes(pem))
    paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, sealing))
    return paths


def test_tls(reeve):
    cert, key = certificate(reeve.root)
    server = Server(reeve, "--tls-cert", cert, "--tls-key", key, trust=ssl.create_default_context(cafile=cert))
    assert server.url.startswith("https://127.0.0.1:")
    with server.raw("GET /healthz") as plain:
        assert not plain.recv(100).startswith(b"HTTP")
    with server.events(server.run()["thread_id"]) as viewer:
        through(viewer)
        assert server.stop() == ""


def test_a_certificate_that_cannot_be_used(reeve):
    (cert, key), (_, other) = certificate(reeve.root), certificate(reeve.root, "other")
    sealed_cert, sealed = certificate(reeve.root, "sealed", b"password")
    for options, said in (
        (["--tls-cert", cert, "--tls-key", other], "KEY_VALUES_MISMATCH"),
        (["--tls-cert", key, "--tls-key", cert], "PEM certificate"),
        (["--tls-cert", sealed_cert, "--tls-key", sealed], "is encrypted"),
        (["--tls-cert", "missing.pem"], "does not exist"),
        (["--tls-key", key], "needs --tls-cert"),
    ):
        assert said in reeve("serve", "--port", 0, *options, expect=2).stderr


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--host=0.0.0.0", "need TLS"),
        ("--allow-host=https://example.com", "not a host's name"),
        ("--allow-origin=*", "not an origin"),
    ],
)
def test_a_bad_option(reeve, option, said):
    assert said in reeve.json("serve", "--port", 0, option, expect=2)["error"]["message"]


def test_a_port_in_use(reeve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = reeve.json("serve", "--port", taken.getsockname()[1], expect=1)["error"]
    assert error["kind"] == "unavailable"
    assert "already in use. Choose another --port." in error["message"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_the_next_server_takes_up_a_turn_and_its_command_runs_once(reeve, ending):
    reeve.configure('allow = "opaque"')
    reeve.script(sh(SLOW), say("Done."))
    first = Server(reeve)
    turn = first.op("agent_run", prompt="Go.")
    body = json.dumps({"turn_id": turn["turn_id"], "timeout_s": 3600}).encode()
    with (
        first.events(turn["thread_id"]) as viewer,
        first.raw(f"POST /v1/ops/turn_wait\nContent-Length: {len(body)}", body) as waiter,
    ):
        seen = stored(through(viewer, "call_started"))
        until(lambda: (reeve.work / "count").exists() and first.others_served() == 2)
        first.process.send_signal(ending)
        status = first.process.wait(30)
        if ending != signal.SIGKILL:
            assert (status, list(viewer)) == (0, [])
            assert waiter.recv(100).startswith(b"HTTP/1.1 503")

    second = Server(reeve, "--port", first.address[1], token=first.token)
    (reeve.work / "release").touch()
    with second.events(turn["thread_id"], headers={"Last-Event-ID": seen[-1]["seq"]}) as viewer:
        assert seen + stored(through(viewer)) == second.stored_events(turn["thread_id"])
    assert "over" in reeve.model.results()[0]
    assert (reeve.work / "count").read_text() == "ran\n"


def test_an_answer_recorded_elsewhere_wakes_its_turn(reeve):
    reeve.script(sh("touch made"), say("Made."))
    [pending] = reeve.json("run", "Make it.", expect=PARKED)["pending"]
    Server(reeve)
    reeve("approve", pending, "--no-resume")
    until((reeve.work / "made").exists)


def test_it_starts_with_no_model_and_no_token(reeve):
    (reeve.home / "config.toml").unlink()
    server = Server(reeve, token="none")
    assert server.ask("GET", "/healthz") == (200, {"status": "ok"})
    assert "reeve tokens create" in server.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows another process's limits")
def test_it_raises_the_limit_on_open_files(reeve):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    server = Server(reeve, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard)))
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)[0] == min(hard, 65536)
