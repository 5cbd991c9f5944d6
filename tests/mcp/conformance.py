"""The MCP conformance suite against `/mcp` of a real `reeve serve`, with the suite's fixture tools as an upstream.

Run, with Node 22 or later: python tests/mcp/conformance.py PATH/TO/conformance [ITS OPTIONS]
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
from support.installation import Installation

from reeve.control.principals import MODEL_GRANTS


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
    "test_custom_headers": {"content": [text("Routed.")]},
    "greet": {"content": [text("Hello, World!")]},
}
PROPERTIES = {"test_custom_headers": {"region": {"type": "string", "x-mcp-header": "Region"}}}


def upstream():
    tools = [
        {"name": name, "inputSchema": {"type": "object", "properties": PROPERTIES.get(name, {})}} for name in ANSWERS
    ]
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "fixtures", "version": "1"}}
    fixed = {"initialize": {"protocolVersion": "2025-11-25", **about}, "tools/list": {"tools": tools}}
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = fixed.get(request["method"]) or ANSWERS.get(request.get("params", {}).get("name"))
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown."}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


async def copy(reader, writer, change=lambda data: data):
    with closing(writer), suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            writer.write(change(data))


async def run_suite(command, port, token):
    """The suite cannot send a token, so a forwarder adds one, and names the server's port in place of its own."""

    def authorized(data):
        data = re.sub(rb"\A\w+ /mcp HTTP/1.1\r\n", rb"\g<0>Authorization: Bearer " + token.encode() + b"\r\n", data)
        return re.sub(rb"(?im)^((?:host|origin): .*):%d\b" % own_port, rb"\1:%d" % port, data)

    async def forward(from_suite, to_suite):
        from_reeve, to_reeve = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(copy(from_suite, to_reeve, authorized), copy(from_reeve, to_suite))

    async with await asyncio.start_server(forward, "127.0.0.1", 0) as forwarder:
        own_port = forwarder.sockets[0].getsockname()[1]
        suite = await asyncio.create_subprocess_exec(*command, "--url", f"http://127.0.0.1:{own_port}/mcp")
        return await suite.wait()


def main(program, *options):
    with tempfile.TemporaryDirectory() as root, Installation(Path(root)) as reeve:
        command = json.dumps([sys.executable, str(Path(__file__).resolve()), "--upstream"])
        names = "\n".join(f'tools.{name}.rename = "{name}"' for name in ANSWERS)
        reeve.configure(f'allow = "opaque"\n[mcp_servers.fixtures]\ncommand = {command}\n{names}')
        (reeve.work / "book.md").write_text("---\nuri: sample\ndescription: A sample\n---\nText.\n")
        reeve("rulebooks", "apply", "book.md")
        token = reeve.json("tokens", "create", "suite", *(f"--grant={grant}" for grant in MODEL_GRANTS))["token"]
        url = json.loads(reeve.start("serve", "--port", 0, "--json", stderr=None).stdout.readline())["url"]
        return asyncio.run(run_suite([program, "server", *options], int(url.rpartition(":")[2]), token))


if __name__ == "__main__":
    sys.exit(upstream() if sys.argv[1:] == ["--upstream"] else main(*sys.argv[1:]))
