import asyncio
import os
import signal
import sys
from pathlib import Path

import pytest
from support.embedding import begin, eventually
from support.installation import fake_token, sh, until
from support.plugins import PROGRAMS, add_agent, external, install, python

from reeve.core.events import AgentActed
from reeve.testing import say

ANSWERING = """
import socket, sys
server = socket.socket(socket.AF_UNIX); server.bind(sys.argv[2]); server.listen()
connection = server.accept()[0]; connection.recv(9999)
connection.sendall({start!r})
while True: connection.sendall(b"baa" * 9999)
"""
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/proto\r\n\r\n"


@pytest.fixture
def bare(reeve):
    install(reeve, "bare", f"echo $$ >{reeve.root}/pid; {python(PROGRAMS / 'bare.py')}")


def is_gone(reeve):
    try:
        return "\nState:\tZ" in Path(f"/proc/{int((reeve.root / 'pid').read_text())}/status").read_text()
    except OSError:
        return True


def test_the_first_executable_on_the_path_wins_and_listing_starts_none(reeve, embedded):
    started = f"touch {reeve.root}/started"
    first = install(reeve, "one", started, "deputy-agent")
    install(reeve, "two", started, "deputy-plugin")
    install(reeve, "builtin", started)
    install(reeve, "plain", started).chmod(0o644)
    (later := reeve.root / "later").mkdir()
    (later / "reeve-agent-one").symlink_to(first)
    (reeve.work / "reeve-agent-planted").symlink_to(first)
    reeve.env["PATH"] += f":{later}:.::/no/such/folder"
    add_agent(reeve, "boxed", image="some/image", runtime="docker")
    found = {it["name"]: it for it in reeve.json("agents", "list")["agents"]}
    assert {name for name, it in found.items() if "plugins/" in it["description"]} == {"one", "two"}
    assert (found["one"]["description"], found["one"]["control"]) == (str(first), "observed")
    assert [found[name]["kind"] for name in ("builtin", "two", "boxed")] == ["builtin", "external", "sandboxed"]
    assert "planted" not in found
    assert not (reeve.root / "started").exists()


@pytest.mark.parametrize(
    ("program", "reason", "detail"),
    [
        (
            f"print('no key {fake_token()}'); exit(4)",
            "exited_early",
            "status 4.\nIts output ends:\nno key REEVE_SECRET",
        ),
        ("while True: print('baa' * 20)", "no_answer", "baabaa"),
        (ANSWERING.format(start=b"SSH-2.0\r\n"), "bad_handshake", "GetInfo"),
        (ANSWERING.format(start=HEAD), "bad_handshake", "over 1 MiB"),
    ],
    ids=["exits", "babbles", "speaks no HTTP", "answers without end"],
)
def test_a_program_that_never_gets_ready_gives_a_diagnostic(
    reeve, embedded, logged, monkeypatch, program, reason, detail
):
    if reason == "no_answer":
        monkeypatch.setattr("reeve.agents.plugin.external.START_SECONDS", 1.5)
    (reeve.root / "program.py").write_text(
        f"try: exec({program!r})\nexcept ConnectionError: __import__('time').sleep(99)"
    )
    install(reeve, "bad", f"echo $$ >{reeve.root}/pid; {python(reeve.root / 'program.py')}")
    result = embedded.run(agent="bad")
    assert result.failure.launch.reason == reason
    assert detail in logged(result)
    assert is_gone(reeve)
    assert not reeve.stored(fake_token())


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        ("hang", "deadline_exceeded", "idle_timeout"),
        ("flood text", "resource_exhausted", "4 MiB"),
        ("flood status", "resource_exhausted", "events"),
        ("flood requests", "resource_exhausted", "requests at once"),
        ("huge", "resource_exhausted", "larger than"),
        ("garbage", "unavailable", "plugin"),
        ("stop short", "unavailable", "no `done` event"),
        ("fatal", "unavailable", r"The plugin failed: No \x1b[2J sheep."),
    ],
)
def test_a_misbehaving_plugin_fails_its_turn_and_is_ended(reeve, embedded, bare, monkeypatch, fault, kind, words):
    monkeypatch.setattr("reeve.agents.plugin.hearing.MAX_EVENTS", 1000)
    add_agent(reeve, "bare", idle_timeout=0.3 if fault == "hang" else 60)
    failure = embedded.run(agent="bare", prompt=fault, on_ask="wait").failure
    assert (failure.kind, words in failure.message) == (kind, True), failure
    assert is_gone(reeve)
    assert not embedded.look(lambda node: node.journal.pending())


def test_a_death_during_a_request_withdraws_it_and_spares_other_turns(reeve, embedded, bare, logged):
    async def work(node):
        turn = await begin(node, reeve.work, "die asking", agent="bare")
        following = asyncio.create_task(node.follow(turn, "wait"))
        [asked] = await eventually(node.journal.pending)
        other = await node.follow(await begin(node, reeve.work, "report", agent="bare"), "park")
        (reeve.work / "die").touch()
        return await following, node.interactions.get(asked.id), other

    result, asked, other = embedded.do(work)
    assert (result.failure.kind, asked.status, other.status) == ("unavailable", "cancelled", "done")
    assert "status 3" in logged(result)
    assert "I am out of sheep" in logged(result)


def test_a_request_ends_with_its_time_limit_or_when_the_plugin_moves_on(reeve, embedded, bare):
    add_agent(reeve, "bare", idle_timeout=0.9)  # waiting for a person is not idling
    expired = embedded.run(agent="bare", prompt="expire", on_ask="wait")
    assert expired.text == "Denied: Nobody answered in time."
    assert embedded.run(agent="bare", prompt="give up asking", on_ask="wait").text == "Never mind."
    assert not embedded.look(lambda node: node.journal.pending())


def test_finished_acts_and_usage_go_on_record(embedded, bare):
    result = embedded.run(agent="bare", prompt="report")
    records = embedded.look(lambda node: list(node.journal.records(result.thread_id)))
    acts = [(it.event.title, it.event.failed) for it in records if isinstance(it.event, AgentActed)]
    assert acts == [("make", True), ("modify a.conf", False), ("use b", True), ("search {}", False)]
    assert (result.text, result.usage.input_tokens, result.usage.output_tokens) == ("Summed up.", 7, 3)


def test_a_timeout_cancels_the_session(reeve, embedded, bare, logged):
    add_agent(reeve, "bare", timeout=1)
    result = embedded.run(agent="bare", prompt="die")
    assert (result.failure.kind, "`timeout`" in result.failure.message) == ("deadline_exceeded", True)
    assert "cancel" in logged(result)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_a_killed_reeve_takes_the_plugin_along_and_leaves_its_request(reeve, embedded, bare):
    reeve.env["TMPDIR"] = str(reeve.root)  # the socket's folder stays behind
    run = reeve.start("run", "die asking", "--agent", "bare", "--on-ask", "wait")
    until(lambda: (reeve.root / "pid").exists())
    until(lambda: embedded.look(lambda node: node.journal.pending()))
    os.kill(run.pid, signal.SIGKILL)
    until(lambda: is_gone(reeve))
    assert reeve.pending()[0]["agent_disconnected"]


def test_a_plugin_on_a_port_is_reached_without_the_proxy(reeve, embedded, need, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", reeve.model.url)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.delenv("no_proxy", raising=False)
    with external(reeve, need, transport="tcp", env={"FLOCK": "eleven"}) as name:
        assert embedded.run(sh("echo $FLOCK sheep"), say("Counted."), agent=name).text == "Counted."
    assert reeve.model.saw("eleven sheep")
