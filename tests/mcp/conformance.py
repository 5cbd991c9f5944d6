"""The MCP conformance suite against `/mcp` of a real `reeve serve`, with the suite's fixture tools as an upstream.

Run, with Node 22 or later: python tests/mcp/conformance.py [--stand-ins] PATH/TO/conformance [ITS OPTIONS]

An upstream cannot start a task or show a form through Reeve. With --stand-ins, calls of the fixtures that would are
rewritten on their way into calls of Reeve's own tools that do, so that those scenarios reach Reeve's code.
"""

import asyncio
import base64
import json
import re
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.installation import Installation, sh

from reeve.control.principals import MODEL_GRANTS
from reeve.testing import fail, say

_LENGTH = re.compile(r"(?im)^content-length: (\d+)")


def text(words):
    return {"type": "text", "text": words}


def binary(kind, mime_type, data):
    return {"type": kind, "mimeType": mime_type, "data": base64.b64encode(data).decode()}


IMAGE = binary("image", "image/png", b"\x89PNG\r\n\x1a\n" + bytes(32))
RESOURCE = {"type": "resource", "resource": {"uri": "test://embedded", "mimeType": "text/plain", "text": "Embedded."}}
ANSWERS = {
    "test_simple_text": {"content": [text("Simple.")]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [binary("audio", "audio/wav", b"RIFF" + bytes(40))]},
    "test_embedded_resource": {"content": [RESOURCE]},
    "test_multiple_content_types": {"content": [text("Mixed."), IMAGE, RESOURCE]},
    "test_error_handling": {"content": [text("It failed, as it should.")], "isError": True},
    "greet": {"content": [text("Hello, {name}!")]},
}
PROMPTS = {"slow_compute": "sleep {seconds}", "failing_job": "fail", "confirm_delete": "touch made"}
ASKING = [f"test_input_required_result_{name}" for name in ("elicitation", "request_state", "tampered_state")]


def upstream():
    tools = [
        {"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}} for name in ANSWERS
    ]
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "fixtures", "version": "1"}}
    fixed = {"initialize": {"protocolVersion": "2025-11-25", **about}, "tools/list": {"tools": tools}}
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            params = request.get("params", {})
            result = fixed.get(request["method"]) or ANSWERS.get(params.get("name"))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown."}}
            line = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})
            print(line.replace("{name}", params.get("arguments", {}).get("name", "")), flush=True)


def obey(model):
    """The prompt is a command to run, or `fail`."""
    prompt = str(model.requests[-1].body["messages"][1]["content"])
    if model.results():
        return say("Done.")
    return sh(command[0]) if (command := re.search(r"sleep \d+|touch made", prompt)) else fail(400, "As asked.")


def stand_in(head, body):
    """Another tool in a fixture's place, and any accepted form filled in as an approval."""
    with suppress(ValueError, KeyError, AttributeError, TypeError):
        params = (message := json.loads(body))["params"]
        if (name := params.get("name")) in PROMPTS:
            params |= {
                "name": "agent_run",
                "arguments": {"prompt": PROMPTS[name].format(**params.get("arguments", {}))},
            }
        elif name in ASKING:
            params |= {"name": "run_command", "arguments": {"command": "touch made"}}
        if name:
            head = re.sub(rf"(?im)^(mcp-name: ){re.escape(name)}\r", rf"\g<1>{params['name']}\r", head)
        for reply in (params.get("inputResponses") or {}).values():
            reply.get("content", {})["decision"] = "Approve"
        body = json.dumps(message).encode()
    return _LENGTH.sub(f"Content-Length: {len(body)}", head), body


async def run_suite(command, port, token, rewrite):
    """The suite cannot send a token, so a forwarder adds one."""

    async def requests(reader, writer):
        with closing(writer), suppress(ConnectionError, EOFError):
            while head := (await reader.readuntil(b"\r\n\r\n")).decode("latin-1"):
                head, body = rewrite(head, await reader.readexactly(sum(map(int, _LENGTH.findall(head)))))
                writer.write(f"{head[:-2]}Authorization: Bearer {token}\r\n\r\n".encode("latin-1") + body)

    async def responses(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def forward(from_suite, to_suite):
        from_reeve, to_reeve = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(requests(from_suite, to_reeve), responses(from_reeve, to_suite))

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as forwarder:
        url = f"http://127.0.0.1:{forwarder.sockets[0].getsockname()[1]}/mcp"
        return await (await asyncio.create_subprocess_exec(*command, "--url", url)).wait()


def main(*arguments):
    program, *options = (it for it in arguments if it != "--stand-ins")
    rewrite = stand_in if "--stand-ins" in arguments else lambda *request: request
    with tempfile.TemporaryDirectory() as root, Installation(Path(root)) as reeve:
        command = json.dumps([sys.executable, str(Path(__file__).resolve()), "--upstream"])
        names = "\n".join(f'tools.{name}.rename = "{name}"' for name in ANSWERS)
        reeve.configure(f"[mcp_servers.fixtures]\ncommand = {command}\ntrust_annotations = true\n{names}")
        reeve.script(*[obey] * 1000)
        (reeve.work / "book.md").write_text("---\nuri: sample\ndescription: A sample\n---\nText.\n")
        reeve("rulebooks", "apply", "book.md")
        grants = (f"--grant={grant}" for grant in (*MODEL_GRANTS, "interactions.write"))
        token = reeve.json("tokens", "create", "suite", *grants)["token"]
        url = json.loads(reeve.start("serve", "--port", 0, "--json", stderr=None).stdout.readline())["url"]
        return asyncio.run(run_suite([program, "server", *options], int(url.rpartition(":")[2]), token, rewrite))


if __name__ == "__main__":
    sys.exit(upstream() if sys.argv[1:] == ["--upstream"] else main(*sys.argv[1:]))
