import json
import os
import signal
from pathlib import Path

import pytest
from support.acp_agents import SMALL, add_agent, opencode, small_acp, small_acp_over_mcp
from support.installation import fake_token, sh, until

from reeve import LaunchError
from reeve.agents.acp import hosting
from reeve.core import events as ev
from reeve.testing import call, calls, say


def events(embedded, result, kind):
    records = embedded.look(lambda node: list(node.journal.records(result.thread_id)))
    return [record.event for record in records if isinstance(record.event, kind)]


def heard(reeve):
    return [message["content"] for message in reeve.model.requests[-1].body["messages"]]


def test_its_own_command_is_asked_about_once_and_its_session_goes_on(reeve, embedded):
    (reeve.work / "conf").write_text(fake_token())
    with small_acp(reeve) as name:
        look = calls(sh("cat conf"), text="Looking.")
        parked = embedded.run(look, sh("echo ran >> count"), say("Counted."), agent=name, model="other")
        assert (parked.status, len(reeve.model.requests)) == ("parked", 2)
        done = embedded.approve(parked)
        assert (done.text, (reeve.work / "count").read_text()) == ("Counted.", "ran\n")
        assert (done.usage.input_tokens, done.usage.cost_usd, reeve.model.requests[-1].body["model"]) == (
            10,
            0.25,
            "other",
        )
        looked, counted = events(embedded, done, ev.AgentActed)
        assert (looked.text[:13], counted.title) == ("REEVE_SECRET_", "echo ran >> count")

        again = embedded.run(say("Yes."), prompt="Sure?", thread=done.thread_id)
        assert (heard(reeve)[-1], again.text, again.usage.cost_usd) == ("Sure?", "Yes.", 0.25)
        (reeve.user / "small-agent.json").unlink()
        assert embedded.run(say("Still."), prompt="And now?", thread=done.thread_id).text == "Still."
        [seed] = heard(reeve)
        assert "Counted." in seed


def test_reeves_tools_hide_secrets_and_ask_no_second_time(reeve, embedded):
    (reeve.work / "conf").write_text(fake_token())
    with small_acp_over_mcp(reeve) as name:
        parked = embedded.run(sh("cat conf"), sh("echo ran >> count"), say("Counted."), agent=name)
        assert embedded.request(parked).title == "echo ran >> count"
        done = embedded.approve(parked)
    assert (done.text, (reeve.work / "count").read_text()) == ("Counted.", "ran\n")
    assert (reeve.model.saw("REEVE_SECRET_"), reeve.model.saw(fake_token())) == (True, False)
    assert [it.tool for it in events(embedded, done, ev.CallJudged) if it.tool != "run_command"] == []


def test_each_kind_of_request_is_judged_and_answered_only_for_once(reeve, embedded):
    at, diff = [{"path": "notes"}], [{"type": "diff", "path": "notes", "newText": "x"}]
    cases = [
        ({"kind": "read", "locations": at}, "allow_once"),
        ({"kind": "read", "locations": [{"path": str(reeve.home / "master.key")}]}, "reject_once"),
        ({"kind": "read", "locations": [{"path": ".env"}]}, "reject_once"),
        ({"kind": "read", "title": "something"}, "reject_once"),
        ({"kind": "edit", "content": diff}, "allow_once"),
        ({"kind": "delete", "locations": at}, "reject_once"),
        ({"kind": "execute", "rawInput": {"command": ["bash", "-lc", "ls | wc"]}}, "allow_once"),
        ({"kind": "execute", "title": "ls"}, "reject_once"),
        ({"kind": "execute", "title": "reeve_run_command"}, "reject_once"),
        ({"title": "run_command (reeve MCP Server)"}, "allow_once"),
        ({"title": "reeve_no_such_tool", "options": ["allow_once", "reject_always"]}, "cancelled"),
        ({"kind": "read", "locations": at, "options": ["allow_always", "reject_once"]}, "reject_once"),
        ({"toolCallId": None}, "error"),
    ]
    with small_acp(reeve) as name:
        embedded.run(*(call("ask", **asked) for asked, _ in cases), agent=name, allow="change", on_ask="deny")
    assert heard(reeve)[1:] == [answer for _, answer in cases]


def replying(**answer):
    return f"read _; echo '{json.dumps({'id': 0, **answer})}'; read _"


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo no licence >&2; exit 3", "exited_early"),
        ("cat >/dev/null", "no_answer"),
        ("yes", "bad_handshake"),
        ("cat /dev/zero", "bad_handshake"),
        (replying(result={"protocolVersion": 7}), "bad_handshake"),
        (replying(result=[]), "bad_handshake"),
        (replying(error={"code": -32000, "message": "Log in"}), "not_logged_in"),
    ],
)
def test_an_agent_that_does_not_start_gives_a_diagnostic(reeve, embedded, monkeypatch, caplog, script, reason):
    monkeypatch.setattr(hosting, "START_SECONDS", 0.2 if reason == "no_answer" else 60)
    failed = embedded.run(agent=add_agent(reeve, "broken", ["sh", "-c", script]))
    assert (failed.status, failed.failure.launch.reason, caplog.text) == ("failed", reason, "")
    assert ("no licence" in str(events(embedded, failed, ev.AgentLogged))) == ("licence" in script)


def test_a_missing_agent_or_model_is_named(reeve, embedded):
    with pytest.raises(LaunchError) as refusal:
        embedded.run(agent=add_agent(reeve, "absent", ["no-such-agent"]))
    assert "no-such-agent" in refusal.value.detail
    with small_acp(reeve) as name:
        failed = embedded.run(agent=name, model="othr")
    assert "Did you mean `other`?" in events(embedded, failed, ev.AgentLogged)[0].text


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("os._exit(9)", "status 9"),
        ("while True: receive()", "idle_timeout"),
        ("while True: print('[')", "not ACP"),
        ("for n in range(300): update('tool_call', toolCallId=str(n))", "tool calls under way"),
        ("for _ in range(5): update('agent_message_chunk', content=dict(type='text', text='a ' * 2**19))", "MiB"),
        ("send(id=2, result={'stopReason': 'refusal'})", "refused"),
    ],
)
def test_a_fault_in_mid_turn_fails_only_that_turn(reeve, embedded, caplog, code, said):
    name = add_agent(reeve, "small", [*SMALL, reeve.model.url], "idle_timeout = 1" if "idle" in said else "")
    nonsense = call("update", kind="tool_call", toolCallId=[], status=7)
    failed = embedded.run(nonsense, call("python", code=code), agent=name)
    assert (failed.status, caplog.text) == ("failed", "")
    assert said in failed.failure.message
    assert embedded.run(say("Back."), thread=failed.thread_id).text == "Back."


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_neither_the_agent_nor_its_command_outlives_reeve(reeve, number):
    def is_running(pid):
        return os.popen(f"ps -o stat= -p {pid}").read().strip()[:1] not in ("", "Z")

    with small_acp(reeve) as name:
        reeve.script(sh("echo $$ $PPID > new; mv new pids; exec sleep 100"))
        run = reeve.start("run", "Wait", "--agent", name, "--allow", "opaque")
        until((reeve.work / "pids").exists)
        run.send_signal(number)
        assert run.wait(60) == (130 if number == signal.SIGINT else -9)
    until(lambda: not any(map(is_running, (reeve.work / "pids").read_text().split())))


@pytest.mark.timeout(300)
@pytest.mark.heavy
def test_the_real_opencode_uses_reeves_tools_parks_on_its_own_and_resumes(reeve, embedded, need):
    (reeve.work / "conf").write_text(fake_token())
    count, notes = call("bash", command="echo ran >> count", description="Count"), str(reeve.work / "notes")
    with opencode(reeve, need) as name:
        steps = call("reeve_run_command", command="cat conf"), count
        parked = embedded.run(*steps, agent=name, model="scripted/other")
        assert (embedded.request(parked).title, len(reeve.model.requests)) == ("echo ran >> count", 2)
        embedded.respond(parked)
        reeve.script(count, call("write", filePath=notes, content="x"), say("Counted."))
        done = embedded.follow(parked, "deny")
    assert (done.text, (reeve.work / "count").read_text(), Path(notes).exists()) == ("Counted.", "ran\n", False)
    assert "REEVE_SECRET_" in reeve.model.results()[0]  # so it is the same conversation
    assert (reeve.model.saw(fake_token()), reeve.model.requests[-1].body["model"]) == (False, "other")
    assert done.usage.input_tokens
    assert [it.title for it in events(embedded, done, ev.AgentActed)] == ["echo ran >> count"]
