"""Lines that are wrong, and the ways in which a connection ends."""

import json
import os

import pytest
from support import upstreams
from support.installation import sh, until
from support.mcp_clients import HELLO, NEW, Lines

from reeve.control.operation import MAX_REQUEST_BYTES
from reeve.runtime.clients import MAX_OPEN_CALLS
from reeve.testing import say

pytestmark = pytest.mark.heavy

TOUCH = {"name": "run_command", "arguments": {"command": "touch made"}}
FORMS = {"elicitation": {}}


def test_bad_lines_get_errors_and_the_connection_goes_on(reeve):
    client = Lines(reeve, "serve")
    for line, request_id, code in [
        ("{broken", None, -32700),
        ("[" * 100_000, None, -32700),
        ("[]", None, -32600),
        ('{"jsonrpc": "2.0", "id": 7, "method": 5}', 7, -32600),
        ('{"jsonrpc": "2.0", "id": {}, "method": "ping"}', None, -32600),
        ("x" * (2 * MAX_REQUEST_BYTES), None, -32600),
    ]:
        client.write(line)
        reply = client.next()
        assert (reply["id"], reply["error"]["code"]) == (request_id, code)
    client.write('\n\ufeff{"jsonrpc": "2.0", "id": 8, "method": "ping"}\r')
    assert client.next() == {"jsonrpc": "2.0", "id": 8, "result": {}}
    assert client.error("nonsense")["code"] == -32601
    assert client.error("tools/call", name=5)["code"] == -32602
    assert client.error("tools/list", cursor="zz")["data"]["error"]["kind"] == "invalid_argument"
    assert client.call("thread_list", colour=1)["structuredContent"]["error"]["kind"] == "invalid_argument"
    assert "run_command" in client.call("run_comand")["content"][0]["text"]
    client.child.stdin.close()
    assert (client.child.wait(), client.child.stderr.read()) == (0, "")


def test_files_can_stand_in_for_the_streams(reeve):
    (reeve.root / "in").write_text(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}))
    with (reeve.root / "in").open() as source, (reeve.root / "out").open("w") as sink:
        assert reeve.start("mcp", "serve", stdin=source, stdout=sink).wait() == 0
    assert json.loads((reeve.root / "out").read_text())["result"]["serverInfo"]["name"] == "reeve"


def test_a_wrong_profile_stops_it_at_once(reeve):
    failed = reeve("mcp", "serve", "--profile", "nope", expect=2)
    assert (failed.stdout, "nope" in failed.stderr) == ("", True)


@pytest.mark.parametrize("end", [lambda child: child.stdin.close(), lambda child: child.terminate()])
def test_leaving_cancels_what_waits_and_ends_the_upstreams(reeve, end):
    reeve.configure(upstreams.table("up", reeve.root))
    client = Lines(reeve, "proxy")
    client.begin("tools/call", name="up__echo")
    client.next(method="notifications/message")
    [asked] = reeve.pending()
    end(client.child)
    assert client.child.wait() == 0
    assert reeve.json("inbox", asked["id"])["status"] == "cancelled"
    with pytest.raises(ProcessLookupError):
        os.kill(*upstreams.pids(reeve.root), 0)


def test_a_command_outlives_the_client_and_its_outcome_is_recorded(reeve, embedded):
    client = Lines(reeve, "serve", "--allow", "opaque")
    command = "touch begun; until test -e go; do sleep 0.05; done; echo finished"
    client.begin("tools/call", name="run_command", arguments={"command": command})
    until((reeve.work / "begun").exists)
    client.child.stdin.close()
    assert client.child.wait() == 0
    (reeve.work / "go").touch()

    def outcome(node):
        [call] = node.store.state(node.journal.threads()[0].id).calls.values()
        return call.finished

    assert "finished" in until(lambda: embedded.look(outcome)).text


def test_a_background_job_does_not_hold_up_the_exit(reeve):
    client = Lines(reeve, "serve", "--allow", "opaque")
    waits = "until test -e go; do sleep 0.05; done"
    assert not client.call("run_command", command=waits, background=True, timeout_s=120)["isError"]
    client.child.stdin.close()
    assert client.child.wait() == 0
    (reeve.work / "go").touch()


def test_open_calls_are_limited(reeve):
    reeve.configure(upstreams.table("up", reeve.root))
    client = Lines(reeve, "proxy")
    client.result("logging/setLevel", level="error")
    for _ in range(MAX_OPEN_CALLS):
        client.begin("tools/call", name="up__echo")
    assert client.call("up__echo")["_meta"]["reeve/error"]["kind"] == "resource_exhausted"
    client.child.stdin.close()
    assert (client.child.wait(), client.others) == (0, [])
    until(lambda: not reeve.pending())


def test_a_client_that_stops_reading_cannot_keep_it_alive(reeve):
    client = Lines(reeve, "serve")
    for _ in range(20):
        client.begin("tools/list")
    client.child.stdin.close()
    assert client.child.wait() == 0


def test_read_only_also_binds_the_agent_and_grants_add_operations(reeve):
    reeve.script(sh("touch made"), say("I may not."))
    client = Lines(reeve, "serve", "--read-only", "--grant", "rulebooks.write")
    assert "rulebook_apply" in [tool["name"] for tool in client.result("tools/list")["tools"]]
    assert client.result("tools/call", **TOUCH)["structuredContent"]["status"] == "denied"
    turn = client.call("agent_run", prompt="Go", read_only=False)["structuredContent"]
    assert client.call("turn_wait", turn_id=turn["turn_id"])["structuredContent"]["status"] == "done"
    assert not (reeve.work / "made").exists()


def test_the_form_is_withdrawn_when_the_inbox_answers(reeve):
    client = Lines(reeve, "serve", capabilities=FORMS)
    request = client.begin("tools/call", **TOUCH)
    form = client.next(method="elicitation/create")
    reeve("approve", reeve.pending()[0]["id"], "--no-resume")
    assert client.next(method="notifications/cancelled")["params"]["requestId"] == form["id"]
    assert not client.next(id=request)["result"]["isError"]


def test_inbox_only_sends_no_form(reeve):
    client = Lines(reeve, "serve", "--inbox-only", capabilities=FORMS)
    request = client.begin("tools/call", **TOUCH)
    reeve("deny", until(reeve.pending)[0]["id"], "--no-resume")
    assert client.next(id=request)["result"]["isError"]
    assert [message["method"] for message in client.others] == ["notifications/message"]


def test_a_request_state_fits_one_retry_of_its_own_call(reeve):
    client = Lines(reeve, "serve", era=NEW, capabilities=FORMS)
    first = client.result("tools/call", **TOUCH)
    again = client.result("tools/call", **TOUCH, requestState=first["requestState"])
    assert again["inputRequests"] == first["inputRequests"]
    approval = {key: {"action": "accept", "content": {"decision": "Approve"}} for key in again["inputRequests"]}
    retry = {"requestState": again["requestState"], "inputResponses": approval}
    assert client.error("tools/call", name="run_command", arguments={"command": "touch b"}, **retry)["code"] == -32602
    assert not client.result("tools/call", **TOUCH, **retry)["isError"]
    assert client.error("tools/call", **TOUCH, **retry)["code"] == -32602
    assert [path.name for path in reeve.work.iterdir()] == ["made"]
