import asyncio
import json
import signal
import subprocess
import tempfile
from pathlib import Path

import grpc
import pytest
from support.installation import Installation, sh
from support.plugins import add_agent

from reeve import Hooks, Runtime
from reeve.agents.plugin.wire import pb
from reeve.testing import fail, say

GRANTS = ("threads.run", "threads.read", "interactions.write")


class Client:
    """grpcio, with nothing of Reeve's but the messages."""

    def __init__(self, channel, token=None):
        self._channel, self._metadata = channel, [("authorization", f"Bearer {token}")] if token else []

    def __call__(self, method, **fields):
        streams = method in ("Execute", "Resume")
        request, response = getattr(pb, f"{method}Request"), getattr(pb, f"{method}Response", pb.ExecuteEvent)
        stub = (self._channel.unary_stream if streams else self._channel.unary_unary)(
            f"/deputy.agent.v1.AgentPlugin/{method}", request.to_binary, response.from_binary
        )
        return stub(request(**fields), metadata=self._metadata, timeout=60)


def first(events, kind):
    return next(event for event in events if event.details.field == kind)


def rest(events):
    found = [event.details for event in events]
    return "".join(it.value.text for it in found if it.field == "text"), [it.value for it in found]


def token(reeve, name, *grants):
    return reeve.json("tokens", "create", name, *(word for it in grants for word in ("--grant", it)))["token"]


@pytest.fixture(scope="module")
def server(need):
    """The built-in agent of another home, behind TLS."""
    with tempfile.TemporaryDirectory(prefix="rv") as root, Installation(Path(root).resolve()) as server:
        server.certificate, key = server.root / "cert.pem", server.root / "key.pem"
        making = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=t"]
        making += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
        command = [need("openssl"), *making, "-keyout", key, "-out", server.certificate]
        subprocess.run(command, check=True, capture_output=True)
        server.token = token(server, "host", *GRANTS)
        tls = ("--tls-cert", server.certificate, "--tls-key", key)
        server.url = json.loads(
            server.start("agents", "serve", "builtin", "--port", 0, *tls, "--json").stdout.readline()
        )["url"]
        yield server


def test_grpcio_drives_all_five_methods_over_a_socket(reeve):
    child = reeve.start("agents", "serve", "builtin", "--socket", path := reeve.root / "a.sock", "--json")
    with grpc.insecure_channel(
        json.loads(child.stdout.readline())["url"], [("grpc.default_authority", "a")]
    ) as channel:
        call = Client(channel)
        assert (call("GetInfo").name, path.stat().st_mode & 0o777) == ("builtin", 0o600)

        reeve.script(sh("echo ran >> count; echo eleven"), say("Counted. All there"))
        events = call("Execute", prompt="Count", work_dir=str(reeve.work), full_auto=True)
        asked = first(events, "approval_required")
        answer = {"session_id": asked.session_id, "operation_id": asked.details.value.operation_id, "approved": True}
        assert [it["id"] for it in reeve.pending()] == [answer["operation_id"]]
        assert not call("Approve", **answer | {"session_id": "th_other"}).accepted
        assert [call("Approve", **answer).accepted for _ in range(2)] == [True, False]
        text, [_, command, *_, done] = rest(events)
        assert (text, done.reason, done.usage.total_tokens) == ("Counted. All there", pb.DoneReason.SUCCESS, 30)
        assert ("eleven" in command.stdout, (reeve.work / "count").read_text()) == (True, "ran\n")

        reeve.script(sh("rm count"))
        events = call("Resume", session_id=asked.session_id, prompt="Clear up")
        assert json.loads(first(events, "approval_required").details.value.details)["command"] == "rm count"
        assert call("Cancel", session_id=asked.session_id).final_state == "interrupted"
        assert rest(events)[1][-1].reason == pb.DoneReason.CANCELLED

        reeve.script(fail(400, "No such model"))
        *_, error, done = rest(call("Resume", session_id=asked.session_id, prompt="Again"))[1]
        assert (error.is_fatal, done.reason) == (True, pb.DoneReason.ERROR)
        for method, fields, code in (
            ("Resume", {"session_id": "th_0"}, "NOT_FOUND"),
            ("Execute", {}, "INVALID_ARGUMENT"),
        ):
            with pytest.raises(grpc.RpcError) as refused:
                list(call(method, **fields))
            assert refused.value.code().name == code

        reeve.script(sh("touch made", become=True))
        request = first(events := call("Execute", prompt="Make it"), "approval_required").details.value
        assert (request.description.split("\n")[:2], request.operation_type) == (
            ["touch made", "As root, through sudo"],
            0,
        )
        child.send_signal(signal.SIGTERM)
        assert (child.communicate(timeout=60)[1], child.returncode, path.exists()) == ("", 0, False)
    assert len(reeve.pending()) == 1


def test_a_port_admits_only_a_token_and_keeps_to_its_grants(server):
    credentials = grpc.ssl_channel_credentials(server.certificate.read_bytes())
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(server.url.removeprefix("https://"), credentials, options) as channel:
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            Client(channel)("GetInfo")
        call = Client(channel, token(server, "runner", *GRANTS[:2]))
        server.script(sh("touch made"))
        asked = first(events := call("Execute", prompt="Make it"), "approval_required")
        with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
            call("Approve", session_id=asked.session_id, operation_id=asked.details.value.operation_id, approved=True)
        server("tokens", "revoke", "runner")
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            list(events)
        assert Client(channel, server.token)("Cancel", session_id=asked.session_id).cancelled
    assert "TLS" in server("agents", "serve", "builtin", "--port", 0, "--host", "0.0.0.0", expect=2).stderr


def test_one_reeve_uses_anothers_agent_as_a_remote_plugin(reeve, embedded, server):
    reeve("secrets", "set", "far", stdin=server.token)
    trusting = {"ca_file": str(server.certificate)}
    for protocol in ("connect", "grpc"):
        add_agent(reeve, protocol, url=server.url, token_secret="far", protocol=protocol, **trusting)
        server.script(sh(f"touch {protocol}"), sh(f"touch {protocol}"), say("Made."))
        parked = embedded.run(agent=protocol)
        assert not (server.work / protocol).exists()
        assert embedded.approve(parked).text == "Made."
        assert (server.work / protocol).exists()
    assert not server.pending()

    add_agent(reeve, "untrusted", url=server.url, token_secret="far")
    add_agent(reeve, "tokenless", url=server.url, **trusting)
    add_agent(reeve, "unset", url=server.url, token_secret="other", **trusting)
    add_agent(reeve, "misfiled", url=server.url, ca_file=str(reeve.home / "config.toml"))
    add_agent(reeve, "elsewhere", url=reeve.model.url)
    names = ("untrusted", "tokenless", "unset", "misfiled", "elsewhere")
    reasons = [embedded.run(agent=name).failure.launch.reason for name in names]
    assert reasons == ["unreachable", "token_refused", "secret_missing", "unreachable", "bad_handshake"]


def test_the_hosts_authorizer_comes_before_any_connection(reeve):
    add_agent(reeve, "far", url=f"{reeve.model.url.upper()}/a/../agents#top")
    asked = []

    async def refuse(url, name):
        asked.append((url, name))

    async def session():
        async with Runtime(reeve.home, env=reeve.env, hooks=Hooks(authorize_remote=refuse)) as runtime:
            thread = await runtime.create_thread(reeve.work)
            return await runtime.wait((await runtime.submit(thread.id, "Go", agent="far")).id)

    assert asyncio.run(session()).failure.launch.reason == "not_authorized"
    assert (asked, reeve.model.requests) == ([(f"{reeve.model.url}/agents", "far")], [])
