"""The real Claude Code, with the hook installed."""

import json
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pexpect
import pytest
from support.claude_hook import install
from support.installation import MODEL_KEY, until

from reeve.testing import call, say

pytestmark = pytest.mark.heavy


@pytest.fixture
def claude(reeve):
    """Its path. The scripted model is also a dead end for any other traffic."""
    reeve.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"), reeve.model.url) | {
        "ANTHROPIC_AUTH_TOKEN": MODEL_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "NO_PROXY": "127.0.0.1",
        "TMPDIR": str(reeve.root),
    }
    (reeve.user / ".claude").mkdir()
    return str(Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude")


def results(reeve, claude, *steps):
    """With every command allowed by Claude's own settings, and nobody there to ask."""
    reeve.script(*steps)
    argv = [claude, "--print", "Go", "--allowedTools", "Bash"]
    subprocess.run(argv, cwd=reeve.work, env=reeve.env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return reeve.model.results()


def test_reads_run_the_rest_does_not_and_claudes_own_denials_hold(reeve, claude):
    (reeve.user / ".claude/settings.json").write_text('\ufeff{"permissions": {"deny": ["Bash(uname:*)"]}}')
    (outside := reeve.root / "outside").write_text("eleven")
    install(reeve)
    read, failed, asked, denied, own = results(
        reeve,
        claude,
        call("Read", file_path=str(outside)),
        call("Bash", command="cat no-such-file"),
        call("Bash", command="touch made"),
        call("Read", file_path=str(reeve.home / "config.toml")),
        call("Bash", command="uname"),
    )
    assert "eleven" in read
    assert "no-such-file" in failed
    assert "needs approval" in asked
    assert "Reeve's home" in denied
    assert "denied" in own
    assert not (reeve.work / "made").exists()
    entries = sorted((it for it in reeve.json("audit", "list")["entries"] if it["call_id"]), key=lambda it: it["id"])
    assert [it["outcome"] for it in entries] == ["ok", "failed", "unknown", "denied", "unknown"]
    assert entries[1]["exit_status"] == 1


@pytest.mark.parametrize("python", ["/no/such/python", "sleep 20; true"], ids=["missing", "hanging"])
def test_a_hook_that_fails_lets_nothing_run(reeve, claude, python):
    command, path = install(reeve), reeve.user / ".claude/settings.json"
    settings = json.loads(path.read_text())
    settings["hooks"]["PreToolUse"][0]["hooks"][0] |= {
        "command": python + command[command.index(" -EP") :],
        "timeout": 1,
    }
    path.write_text(json.dumps(settings))
    [result] = results(reeve, claude, call("Bash", command="touch made"))
    assert "hook" in result
    assert not (reeve.work / "made").exists()


def test_a_request_appears_at_claudes_own_prompt_with_the_reason(reeve, claude):
    install(reeve)
    known = {"hasCompletedOnboarding": True, "projects": {str(reeve.work): {"hasTrustDialogAccepted": True}}}
    (reeve.user / ".claude.json").write_text(json.dumps(known))

    def step(model):  # it also asks the model for a title, and offers no tools then
        body = model.requests[-1].body
        return call("Bash", command="touch made") if body.get("tools") and not model.results() else say("Done.")

    reeve.script(*[step] * 9)
    env = reeve.env | {"TERM": "xterm"}
    with pexpect.spawn(claude, ["Go"], cwd=reeve.work, env=env, dimensions=(50, 200), timeout=60) as terminal:
        terminal.expect(r"Reeve:.*needs.{1,12}approval")
        assert not (reeve.work / "made").exists()
        while terminal.expect(["Done", pexpect.TIMEOUT], timeout=0.5):  # it ignores keys at first
            terminal.send("\r")
        until((reeve.work / "made").exists)
    [entry] = (it for it in reeve.json("audit", "list")["entries"] if it["call_id"])
    assert (entry["decision"], entry["outcome"]) == ("ask", "ok")
