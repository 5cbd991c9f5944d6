"""One prompt put to an agent: the handshake, its session, and its turn."""

import asyncio
from contextlib import suppress
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection

from reeve.agents.acp.editor import Editor
from reeve.agents.exchange import Adapter, Exchange
from reeve.core.errors import ReeveError
from reeve.core.tomlfile import nearest

STOP_SECONDS = 5
AUTH_REQUIRED = -32000
_UNFINISHED = {
    "max_tokens": "its model ran out of tokens",
    "max_turn_requests": "it reached its own limit of steps",
    "refusal": "its model refused",
    "cancelled": "it cancelled its own turn",
}


class Conversation:
    def __init__(self, connection: Connection, exchange: Exchange, editor: Editor) -> None:
        self._connection, self._exchange, self._editor = connection, exchange, editor
        self._session = ""

    async def open(self, mcp_server: dict[str, Any]) -> None:
        exchange, ask = self._exchange, self._connection.send_request
        greeting = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}}
        agent = schema.InitializeResponse.model_validate(await ask("initialize", greeting))
        if agent.protocol_version != PROTOCOL_VERSION:
            said = f"It speaks version {agent.protocol_version} of ACP, and Reeve speaks {PROTOCOL_VERSION}."
            raise await Adapter(exchange).launch_error("bad_handshake", said)
        setting = {"cwd": exchange.cwd, "mcpServers": [mcp_server]}
        loads = agent.agent_capabilities and agent.agent_capabilities.load_session
        session: schema.LoadSessionResponse | schema.NewSessionResponse | None
        if not (session := await self._load(setting) if loads and exchange.session_id else None):
            exchange.forget_session()
            session = schema.NewSessionResponse.model_validate(await ask("session/new", setting))
            self._session, self._editor.cost_so_far = session.session_id, 0.0
        if exchange.model:
            await self._choose(exchange.model, session.config_options or [])

    async def prompt(self) -> None:
        """Cancelling it cancels the agent's turn, and gives the agent a moment to stop its commands and save."""
        exchange = self._exchange
        texts = (exchange.prompt,) if exchange.session_id else (exchange.context, exchange.prompt)
        asked = {"sessionId": self._session, "prompt": [{"type": "text", "text": text} for text in texts if text]}
        await exchange.keep_session(self._session)
        self._editor.prompted = True
        turn = asyncio.create_task(self._turn(asked))
        try:
            reason = await asyncio.shield(turn)
        except asyncio.CancelledError:
            with suppress(TimeoutError, ConnectionError, RequestError, ValueError):
                async with asyncio.timeout(STOP_SECONDS):
                    await self._connection.send_notification("session/cancel", {"sessionId": self._session})
                    self._editor.cancelled.set()
                    await turn
            raise
        finally:
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
        if reason in _UNFINISHED:
            raise ReeveError("unavailable", f"The agent did not finish: {_UNFINISHED[reason]}.")

    async def _turn(self, asked: dict[str, Any]) -> str:
        ending = schema.PromptResponse.model_validate(await self._connection.send_request("session/prompt", asked))
        if used := ending.usage:
            cached = used.cached_read_tokens or 0
            given = used.input_tokens + cached + (used.cached_write_tokens or 0)
            self._exchange.spend(_sane(given), _sane(used.output_tokens), cached_tokens=_sane(cached))
        return ending.stop_reason

    async def _load(self, setting: dict[str, Any]) -> schema.LoadSessionResponse | None:
        self._session = self._exchange.session_id or ""
        try:
            loaded = await self._connection.send_request("session/load", setting | {"sessionId": self._session})
        except RequestError as error:
            await self._exchange.log(f"The agent cannot load its session, so it is told the thread anew: {error}")
            return None
        return schema.LoadSessionResponse.model_validate(loaded or {})

    async def _choose(self, model: str, options: list[Any]) -> None:
        selects = (it for it in options if isinstance(it, schema.SessionConfigOptionSelect))
        if not (option := next((it for it in selects if "model" in (it.category, it.id)), None)):
            said = "It offers no choice of model. Name one in its own configuration, or among the arguments in `acp`."
            raise await Adapter(self._exchange).launch_error("model_unusable", said)
        groups = (it.options if isinstance(it, schema.SessionConfigSelectGroup) else [it] for it in option.options)
        if model not in (offered := [it.value for group in groups for it in group]):
            said = f"It has no model `{model}`. {nearest(model, offered)}"
            raise await Adapter(self._exchange).launch_error("model_unusable", said)
        if model != option.current_value:
            choice = {"sessionId": self._session, "configId": option.id, "value": model}
            await self._connection.send_request("session/set_config_option", choice)


def _sane(tokens: int) -> int:
    """The journal adds these up in 64 bits."""
    return tokens if 0 <= tokens < 1 << 40 else 0
