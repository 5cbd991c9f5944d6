"""`/mcp` behind the same checks as every other route."""

import asyncio

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from support.serving import Server, make_token

from reeve.control.operation import MAX_REQUEST_BYTES

ACCEPT = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
HELLO = b"""{"jsonrpc": "2.0", "id": 1, "method": "initialize",
    "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}}"""


def session(server, token):
    with server.open("POST", "/mcp", HELLO, token=token, headers=ACCEPT) as response:
        assert b"serverInfo" in response.read()
        return ACCEPT | {"Mcp-Session-Id": response.headers["mcp-session-id"]}


def test_the_official_client_acts_as_its_token(server):
    async def main():
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {server.token}"}, trust_env=False) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http)) as client,
        ):
            assert (await client.call_tool("capabilities")).structured_content["principal"] == "token:bot"
            assert "through" in (await client.call_tool("run_command", {"command": "echo through"})).content[0].text

    asyncio.run(main())


def test_it_is_guarded(server):
    assert server.refusal("POST", "/mcp", HELLO, token="") == (401, "unauthenticated")
    assert server.refusal("POST", "/mcp", HELLO, headers={"Host": "other.example.com"})[0] == 403
    assert server.refusal("POST", "/mcp", HELLO, headers={"Origin": "https://other.example.com"})[0] == 403
    assert server.refusal("POST", "/mcp", b" " * (MAX_REQUEST_BYTES + 1))[0] == 413


def test_its_stream_ends_with_the_token_or_the_server(reeve):
    server, brief = Server(reeve), make_token(reeve, "brief")
    with (
        server.open("GET", "/mcp", token=brief, headers=session(server, brief)) as revoked,
        server.open("GET", "/mcp", headers=session(server, server.token)) as lasting,
    ):
        assert revoked.status == lasting.status == 200
        reeve("tokens", "revoke", "brief")
        revoked.read()
        assert server.stop() == ""
        lasting.read()
