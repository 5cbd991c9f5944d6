import json
import subprocess

from support.installation import until

from reeve.control.operation import MAX_REQUEST_BYTES
from reeve.testing import say


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def send(child, *lines):
    child.stdin.write(b"\n".join((*lines, b"")))
    child.stdin.flush()


def with_session(reeve):
    child = reeve.start("acp", stdin=subprocess.PIPE, text=False)
    send(child, request(0, "session/new", cwd=str(reeve.work), mcpServers=[]))
    return child, json.loads(child.stdout.readline())["result"]["sessionId"]


def test_bad_input_gets_a_typed_error_and_the_connection_goes_on(reeve):
    child, session = with_session(reeve)
    invalid, parse, params = (-32600, "invalid_argument"), (-32700, "invalid_argument"), (-32602, "invalid_argument")
    cases = [
        (b"{nope", parse),
        (b"\xff\xfe", parse),
        (b"[" * 100_000, parse),
        (b"[{}]", invalid),
        (b'{"id": [], "method": "initialize"}', invalid),
        (b'{"id": 1, "method": 7}', invalid),
        (b'{"id": 1, "error": "no"}', invalid),
        (b'"' + b"a" * MAX_REQUEST_BYTES + b'"', (-32600, "resource_exhausted")),
        (request(1, "session/nope"), (-32601, "unsupported")),
        (request(1, "session/new"), params),
        (request(1, "session/new", cwd="relative", mcpServers=[]), params),
        (request(1, "session/new", cwd=str(reeve.root / "missing"), mcpServers=[]), params),
        (request(1, "session/load", cwd="/", mcpServers=[], sessionId="th_none"), (-32002, "not_found")),
        (request(1, "session/load", cwd="/", mcpServers=[], sessionId="\ud800"), params),
        (request(1, "session/list", cursor="bad"), params),
        (request(1, "session/prompt", sessionId="th_none", prompt=[]), (-32002, "not_found")),
        (request(1, "session/prompt", sessionId=session, prompt=[]), params),
        (request(1, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "\ud800"}]), params),
        (request(1, "_reeve/call", operation="nope"), (-32002, "not_found")),
        (request(1, "_reeve/call", operation="thread_list", arguments=[]), params),
        (request(1, "_reeve/call", operation="thread_list", arguments={"limt": 1}), params),
    ]
    for line, expected in cases:
        send(child, b"", b'{"method": "session/cancel", "params": {"sessionId": "th_none"}}', line)
        error = json.loads(child.stdout.readline())["error"]
        assert (error["code"], error["data"]["kind"]) == expected, line[:100]
    assert child.communicate(timeout=60) == (b"", b"")


def test_input_may_be_a_file_with_a_bom_and_crlf(reeve):
    (path := reeve.root / "input").write_bytes(b"\xef\xbb\xbf" + request(1, "initialize", protocolVersion=9) + b"\r\n")
    with path.open() as file:
        out, _ = reeve.start("acp", stdin=file).communicate(timeout=60)
    assert json.loads(out)["result"]["protocolVersion"] == 1


def test_a_cancel_right_behind_its_prompt_is_not_lost(reeve):
    reeve.script(lambda model: until(lambda: (reeve.work / "go").exists()) and say("Late."))
    child, session = with_session(reeve)
    cancel = json.dumps({"method": "session/cancel", "params": {"sessionId": session}}).encode()
    send(child, request(1, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go"}]), cancel)
    assert json.loads(child.stdout.readline())["result"] == {"stopReason": "cancelled"}
    (reeve.work / "go").touch()


def test_an_editor_that_stops_reading_holds_up_neither_the_turn_nor_the_exit(reeve):
    reeve.script(say("A long sentence with many words in it. " * 3000))
    child, session = with_session(reeve)
    send(child, request(1, "session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Go"}]))
    until(lambda: reeve.json("call", "thread_get", json.dumps({"thread_id": session}))["status"] == "done")
    child.stdin.close()
    assert child.wait(60) == 0
