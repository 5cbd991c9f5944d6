"""The editor's side of the protocol: what the agent says, does and asks, passed on to the exchange."""

import asyncio
from contextlib import suppress
from typing import Any

from acp import RequestError, schema
from pydantic import ValidationError

from reeve.agents.acp.acts import Act
from reeve.agents.exchange import Exchange
from reeve.agents.tool_server import ToolServer
from reeve.core.errors import ReeveError
from reeve.core.text import clean

MAX_OPEN_ACTS = 256
_CANCELLED = {"outcome": {"outcome": "cancelled"}}


class Editor:
    """It offers no files and no terminal, and raises nothing from the gate: that goes to `tools.stop`."""

    def __init__(self, exchange: Exchange, tools: ToolServer) -> None:
        self._exchange, self._tools = exchange, tools
        self._tool_names = [it.name for it in exchange.tools]
        self._acts: dict[str, Act] = {}
        self._has_spoken, self._needs_break = False, False
        self.prompted = False  # until then, updates replay the past
        self.cost_so_far: float | None = None  # an agent gives the total of its session
        self.requests_under_way = 0
        self.cancelled = asyncio.Event()

    async def notified(self, method: str, params: Any) -> None:
        if method == "session/update" and isinstance(params, dict):
            try:
                with suppress(ValidationError):  # a newer agent's, or nonsense; no permission rests on it
                    await self._update(params.get("update"))
            except Exception as error:
                self._tools.stop(error)

    async def answer(self, method: str, params: Any, _is_notification: bool) -> dict[str, Any]:
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        try:
            request = schema.RequestPermissionRequest.model_validate(params)
        except ValidationError:
            raise RequestError.invalid_params() from None
        self.requests_under_way += 1
        try:
            if self.prompted and not self._tools.stopped.is_set():
                return await self._decide(request)
        except Exception as error:
            self._tools.stop(error)
        finally:
            self.requests_under_way -= 1
        if self.prompted:
            await self.cancelled.wait()  # or it would take this for a refusal, and go on
        return _CANCELLED

    async def _decide(self, request: schema.RequestPermissionRequest) -> dict[str, Any]:
        """A standing answer would be the agent's to remember, and Reeve would never be asked again."""
        act, options = self._learn(request.tool_call), {it.kind: it.option_id for it in reversed(request.options)}
        if "allow_once" not in options:
            await self._exchange.log(
                f"The agent offered no way to allow this just once, so it was refused: {act.title}"
            )
            act.refused = True
        elif not act.uses_one_of(self._tool_names):
            act.refused = not (await self._exchange.permit(act.intent(self._exchange.cwd))).ok
        self._has_spoken &= act.uses_one_of(self._tool_names)
        chosen = options.get("reject_once" if act.refused else "allow_once")
        return _CANCELLED if chosen is None else {"outcome": {"outcome": "selected", "optionId": chosen}}

    async def _update(self, update: Any) -> None:
        match update:
            case {"sessionUpdate": "usage_update"}:
                self._spend(schema.UsageUpdate.model_validate(update).cost)
            case _ if not self.prompted:
                pass
            case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
                self._exchange.say("\n\n" * (self._has_spoken and self._needs_break) + clean(text))
                self._has_spoken, self._needs_break = True, False
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                await self._follow(schema.ToolCallUpdate.model_validate(update))

    async def _follow(self, news: schema.ToolCallUpdate) -> None:
        act, self._needs_break = self._learn(news), True
        ours = act.uses_one_of(self._tool_names)
        self._has_spoken &= not ours
        if act.status in ("completed", "failed"):
            del self._acts[news.tool_call_id]
            unrun = act.status == "failed" and (act.refused or self._tools.stopped.is_set())
            if not (ours or unrun):
                await self._exchange.report(act.title or act.kind, act.output, failed=act.status == "failed")

    def _learn(self, news: schema.ToolCallUpdate) -> Act:
        act = self._acts.setdefault(news.tool_call_id, Act())
        if len(self._acts) > MAX_OPEN_ACTS:
            raise ReeveError("resource_exhausted", f"The agent has over {MAX_OPEN_ACTS} tool calls under way.")
        act.learn(news)
        return act

    def _spend(self, total: schema.Cost | None) -> None:
        if total and total.currency == "USD" and 0 <= total.amount < 1e9:
            if self.prompted and self.cost_so_far is not None:
                self._exchange.spend(0, 0, cost_usd=max(total.amount - self.cost_so_far, 0))
            self.cost_so_far = total.amount
