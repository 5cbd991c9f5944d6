"""An ACP agent that asks the scripted model for each step. Its arguments: the model's URL, and then any traits.

Besides `run_command` it has the tools `ask` (a permission request as given), `update` and `python`.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from concurrent.futures import Future
from http.client import HTTPConnection
from pathlib import Path

URL, *TRAITS = sys.argv[1:]
OPTIONS = ["allow_always", "allow_once", "reject_always", "reject_once"]
SAVED = Path.home() / "small-agent.json"
MODELS = {"id": "model", "name": "Model", "type": "select", "currentValue": "m"} | {
    "options": [{"value": it, "name": it} for it in ("m", "other")]
}
inbox, session = queue.SimpleQueue(), {"model": "m", "messages": [], "unanswered": None, "cost": 0}


class Cancelled(Exception):
    pass


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}})


def receive():
    message = inbox.get()
    if message.get("method") == "session/cancel":
        raise Cancelled
    return message


def unless_cancelled(work, *arguments):
    outcome = Future()
    threading.Thread(target=lambda: (outcome.set_result(work(*arguments)), inbox.put({})), daemon=True).start()
    receive()
    return outcome.result()


def ask(options=OPTIONS, **call):
    offered = [{"optionId": it, "name": it, "kind": it} for it in options]
    params = {"sessionId": "s1", "toolCall": {"toolCallId": os.urandom(4).hex(), **call}, "options": offered}
    send(id="ask", method="session/request_permission", params=params)
    answer = receive()
    return answer["result"]["outcome"].get("optionId", "cancelled") if "result" in answer else "error"


def own_shell(command):
    session["unanswered"] = command
    answer = ask(toolCallId="sh", title=command, kind="execute", rawInput={"command": command})
    session["unanswered"] = None
    if answer != "allow_once":
        update("tool_call_update", toolCallId="sh", status="failed")
        return "Denied."
    done = unless_cancelled(lambda: subprocess.run(command, shell=True, cwd=session["cwd"], capture_output=True))
    content = [{"type": "content", "content": {"type": "text", "text": done.stdout.decode()}}]
    update("tool_call_update", toolCallId="sh", status="failed" if done.returncode else "completed", content=content)
    return done.stdout.decode()


def over_mcp(tool, arguments):
    [server] = session["mcpServers"]
    with subprocess.Popen([server["command"], *server["args"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mcp:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        mcp.stdin.write(json.dumps(call).encode() + b"\n")
        mcp.stdin.flush()
        return json.loads(mcp.stdout.readline())["result"]["content"][0]["text"]


def use(tool, arguments):
    if tool == "ask":
        return ask(**arguments)
    if tool == "update":
        return update(**arguments)
    if tool == "python":
        return exec(arguments["code"])
    if "mcp" not in TRAITS:
        return own_shell(arguments["command"])
    assert ask(title=f"reeve_{tool}") == "allow_once"
    return unless_cancelled(over_mcp, tool, arguments)


def think():
    model = HTTPConnection(URL.removeprefix("http://"))
    model.request("POST", "/v1/chat/completions", json.dumps({key: session[key] for key in ("model", "messages")}))
    chunks = [json.loads(line[5:]) for line in model.getresponse().read().splitlines() if line.startswith(b"data: {")]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    pieces = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    tool, arguments = ("".join(piece.get(key, "") for piece in pieces) for key in ("name", "arguments"))
    return [delta["content"] for delta in deltas if delta.get("content")], tool, arguments


def turn(prompt):
    def hear(text):
        session["messages"].append({"role": "user", "content": text})

    hear(prompt)
    if session["unanswered"] and "make it again" in prompt:
        hear(own_shell(session["unanswered"]))
    while True:
        words, tool, arguments = unless_cancelled(think)
        for text in words:
            update("agent_message_chunk", content={"type": "text", "text": text})
        if not tool:
            session["cost"] += 0.25
            update("usage_update", used=1, size=9, cost={"amount": session["cost"], "currency": "USD"})
            return {"stopReason": "end_turn", "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}}
        hear(str(use(tool, json.loads(arguments))))


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
    if method == "session/load":
        session.update(json.loads(SAVED.read_text()))
        update("agent_message_chunk", content={"type": "text", "text": "(a replay)"})
        update("usage_update", used=1, size=9, cost={"amount": session["cost"], "currency": "USD"})
    if method == "session/set_config_option":
        session["model"] = params["value"]
    if method != "session/prompt":
        session.update(params)
        return {"sessionId": "s1", "configOptions": [MODELS]}
    try:
        return turn("\n".join(block["text"] for block in params["prompt"]))
    except Cancelled:
        return {"stopReason": "cancelled"}
    finally:
        SAVED.write_text(json.dumps(session))


def serve():
    while True:
        if "method" in (message := inbox.get()) and "id" in message:
            try:
                send(id=message["id"], result=answer(message["method"], message["params"]))
            except OSError as error:
                send(id=message["id"], error={"code": -32603, "message": str(error)})


if __name__ == "__main__":
    print("A banner, on the wrong stream", flush=True)
    threading.Thread(target=serve, daemon=True).start()
    for line in sys.stdin:
        inbox.put(json.loads(line))
    os._exit(0)
