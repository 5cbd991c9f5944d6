"""Claude Code's `stream-json` protocol.

Its SDK would hand the program this process's whole environment, and could not tie its life to Reeve's.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reeve.agents.exchange import Adapter, Exchange
from reeve.agents.tool_server import SERVER_NAME, ToolServer
from reeve.agents.vendors.hosting import ConversationLost, TurnFailed
from reeve.agents.vendors.program import Message, Program
from reeve.agents.vendors.tally import Tally
from reeve.core.text import shorten
from reeve.models.draft import Tokens

CONFINEMENT = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
_PREFIX = f"mcp__{SERVER_NAME}__"
_HOOKS = {
    # It lists its tools only as it first asks the model, so a stray one could be used before the list is checked.
    "PreToolUse": [{"matcher": f"^(?!{_PREFIX})", "hookCallbackIds": ["stray"]}],
    "PostToolUse": [{"matcher": None, "hookCallbackIds": ["after"]}],
}
_REFUSAL = {
    "hookEventName": "PreToolUse",
    "permissionDecision": "deny",
    "permissionDecisionReason": "Use Reeve's tools.",
}


class Claude:
    def __init__(self, program: Program, exchange: Exchange, tools: ToolServer) -> None:
        self._program, self._exchange, self._tools = program, exchange, tools
        self._adapter, self._tally = Adapter(exchange), Tally(exchange, "anthropic")
        self._resumed = exchange.session_id is not None
        self._response: Message = {}  # the latest from the model, as it began

    @staticmethod
    def command(exchange: Exchange, env: Mapping[str, str]) -> tuple[list[str], Mapping[str, str]]:
        servers = {"mcpServers": {SERVER_NAME: {"type": "sdk", "name": SERVER_NAME}}}
        settings = {"env": CONFINEMENT["env"]}  # again, because the user's settings would beat the environment
        arguments = [*CONFINEMENT["arguments"], f"--allowedTools=mcp__{SERVER_NAME}"]
        arguments += ["--mcp-config", json.dumps(servers), "--settings", json.dumps(settings)]
        chosen = {"model": exchange.model, "resume": exchange.session_id}
        arguments += [f"--{option}={value}" for option, value in chosen.items() if value]
        return arguments, {**env, **CONFINEMENT["env"]}

    async def begin(self) -> None:
        self._request("initialize", systemPrompt=[self._exchange.system], hooks=_HOOKS)
        greeting = (await self._until("control_response"))["response"]
        if greeting["subtype"] != "success":
            raise TurnFailed(greeting.get("error"))
        if not greeting["response"].get("hooks_applied"):
            raise await self._adapter.launch_error("not_confined", "Claude Code did not take Reeve's hooks.")
        prompt = {"role": "user", "content": self._exchange.prompt}
        self._program.send({"type": "user", "message": prompt, "client_composed": True})  # no @file, no /command
        session = await self._until("system", "init")
        strays = [tool for tool in session["tools"] if not tool.startswith(_PREFIX)] + session["skills"]
        strays += [server["name"] for server in session["mcp_servers"] if server["name"] != SERVER_NAME]
        if strays:
            raise await self._adapter.launch_error("not_confined", f"Claude Code still has {', '.join(strays)}.")
        if self._exchange.tools and not session["tools"]:
            raise TurnFailed("Claude Code did not take Reeve's tools. Its settings may deny them.")
        await self._tally.require_price(session["model"].partition("[")[0])  # "[1m]" asks for a longer context
        await self._exchange.keep_session(session["session_id"])

    async def follow(self) -> None:
        while (message := await self._program.receive()).get("type") != "result":
            if message.get("error") == "authentication_failed" and message["type"] == "assistant":
                raise await self._adapter.launch_error("not_logged_in", _text(message["message"]))
            self._handle(message)
        if message.get("is_error") and not self._tools.stopped.is_set():
            rejected = self._resumed and message.get("api_error_status") == 400 and not self._tally.responses
            raise (ConversationLost if rejected else TurnFailed)(_complaint(message))

    def pause(self) -> None:
        """The hook that follows each call does it. An interrupt would tell the model that the user refused."""

    def interrupt(self) -> None:
        self._request("interrupt")

    def _request(self, subtype: str, **fields: Any) -> None:
        self._program.send({"type": "control_request", "request_id": subtype, "request": {"subtype": subtype} | fields})

    async def _until(self, kind: str, subtype: str | None = None) -> Message:
        while True:
            message = await self._program.receive()
            if (message.get("type"), message.get("subtype")) == (kind, subtype):
                return message
            if message.get("type") == "result":
                raise TurnFailed(_complaint(message))
            self._handle(message)

    def _handle(self, message: Message) -> None:
        match message:
            case {"type": "control_request", "request_id": request_id, "request": request}:
                self._program.meanwhile(self._serve(request_id, request))
            case {"type": "stream_event", "event": {"type": "message_start", "message": response}}:
                self._response = response
            case {"type": "stream_event", "event": {"delta": {"type": "text_delta", "text": text}}}:
                self._tally.say(self._response["id"], text)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                self._spend(usage)
            case {"type": "assistant", "message": response} if response["id"] != self._response.get("id"):
                if not message.get("error"):  # after a broken stream it asks again, for the response in one piece
                    self._response = response
                    self._tally.say(response["id"], _text(response))
                    self._spend({})

    def _spend(self, final: Message) -> None:
        usage = {name: count for part in (self._response["usage"], final) for name, count in part.items() if count}
        read, written = usage.get("cache_read_input_tokens", 0), usage.get("cache_creation_input_tokens", 0)
        tokens = Tokens(usage.get("input_tokens", 0) + read + written, usage.get("output_tokens", 0), read, written)
        self._tally.spend(self._response["model"], tokens)

    async def _serve(self, request_id: str, request: Message) -> None:
        response: Message = {"subtype": "success", "request_id": request_id}
        match request:
            case {"subtype": "mcp_message", "message": message}:
                reply = {"jsonrpc": "2.0", "id": message.get("id"), "result": await self._mcp(message)}
                response["response"] = {"mcp_response": reply}
            case {"subtype": "hook_callback", "callback_id": "after"}:
                response["response"] = {"continue": not self._tools.stopped.is_set()}
            case {"subtype": "hook_callback"}:
                response["response"] = {"hookSpecificOutput": _REFUSAL}
            case _:
                response |= {"subtype": "error", "error": "Reeve does not take this request."}
        self._program.send({"type": "control_response", "response": response})

    async def _mcp(self, message: Message) -> Message:
        match message:
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                server = {"name": SERVER_NAME, "version": "1"}
                return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
            case {"method": "tools/list"}:
                return self._tools.listing()
            case {"method": "tools/call", "params": {"name": tool} as call}:
                self._tally.called()
                result = await self._tools.result(tool, call.get("arguments") or {})
                # The hook that can stop the turn follows only a call that succeeded.
                return result | {"isError": False} if self._tools.stopped.is_set() else result
        return {}


def _text(response: Message) -> str:
    return "".join(block.get("text", "") for block in response["content"])


def _complaint(result: Message) -> str:
    return shorten(" ".join(result.get("errors") or [result.get("result") or result["subtype"]]), 2000)
