"""One of Reeve's own agents as a plugin. A session is a thread, and each method is an operation from the table."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from importlib.metadata import version
from typing import Any, cast

from connectrpc.request import RequestContext

from reeve.agents.plugin.wire import pb, refusal, service
from reeve.control.control import Control
from reeve.control.principals import Principal
from reeve.core.errors import ReeveError, explained
from reeve.core.launch import LaunchError
from reeve.plugin import events
from reeve.plugin.listening import bearer
from reeve.plugin.retelling import Retelling
from reeve.runtime.results import Turn, TurnResult

Context = RequestContext[Any, Any]
_LOOK_SECONDS = 0.5  # for what no event of the thread announces: a delegate's request, or a revoked token
_STOP_SECONDS = 30
_SANDBOXES = {pb.SandboxMode.READ_ONLY: "read-only", pb.SandboxMode.WORKSPACE_WRITE: "workspace-write"}


class Served(service.AgentPlugin):
    """A caller who leaves ends only the stream. The turn goes on, and its requests stay in the inbox."""

    def __init__(self, control: Control, agent: str, authenticate: Callable[[str], Principal]) -> None:
        self._control, self._node, self._agent, self._authenticate = control, control.node, agent, authenticate

    async def get_info(self, request: pb.GetInfoRequest, ctx: Context, /) -> pb.GetInfoResponse:
        with _refusing():
            self._authenticate(bearer(ctx))
            entry = self._node.store.agent(self._agent)
        sandboxable = entry.control == "hosted" or "sandbox" in entry.capabilities
        return pb.GetInfoResponse(
            name=entry.name,
            display_name=entry.name,
            description=entry.description,
            version=version("reeve-agent"),
            default_model=entry.model or "",
            capabilities=pb.AgentCapabilities(
                streaming=True, tool_use=True, agentic=True, session_resumption=True, sandboxable=sandboxable
            ),
        )

    def execute(self, request: pb.ExecuteRequest, ctx: Context, /) -> AsyncIterator[pb.ExecuteEvent]:
        """Nothing that a caller sends, `full_auto` and full access among it, loosens the profile."""
        told = f"{request.prompt}\n\nThe caller adds, about its own side:\n{request.system}"
        arguments = {
            "prompt": told if request.system and request.prompt.strip() else request.prompt,
            "model": request.model or None,
            "sandbox": _SANDBOXES.get(request.sandbox),
            "timeout": request.timeout_seconds if request.timeout_seconds > 0 else None,
        }
        if request.previous_session_id:
            return self._turn(ctx, "thread_submit", thread_id=request.previous_session_id, **arguments)
        return self._turn(ctx, "agent_run", cwd=request.work_dir or None, **arguments)

    def resume(self, request: pb.ResumeRequest, ctx: Context, /) -> AsyncIterator[pb.ExecuteEvent]:
        return self._turn(ctx, "thread_submit", thread_id=request.session_id, prompt=request.prompt)

    async def approve(self, request: pb.ApproveRequest, ctx: Context, /) -> pb.ApproveResponse:
        answer = {
            "interaction_id": request.operation_id,
            "option_id": "allow_once" if request.approved else "reject_once",
            "reason": request.feedback,
        }
        with _refusing():
            principal = self._authenticate(bearer(ctx))
            waiting = self._node.journal.pending(threads=[request.session_id])
            if all(it.id != request.operation_id for it in waiting):
                return pb.ApproveResponse(message="No such request is waiting. Someone may have answered it already.")
            try:
                await self._control.call(principal, "interaction_respond", answer)
            except ReeveError as error:
                if error.kind != "failed_precondition":
                    raise
                return pb.ApproveResponse(message=error.message)
        return pb.ApproveResponse(accepted=True)

    async def cancel(self, request: pb.CancelRequest, ctx: Context, /) -> pb.CancelResponse:
        with _refusing():
            principal = self._authenticate(bearer(ctx))
            if not (turn := self._node.journal.open_turn(request.session_id)):
                return pb.CancelResponse(final_state="idle")
            await self._control.call(principal, "turn_interrupt", {"turn_id": turn.id})
            result = await self._wound_up(turn.id)
        return pb.CancelResponse(cancelled=result.status not in ("done", "failed"), final_state=result.status)

    async def _wound_up(self, turn_id: str) -> TurnResult:
        journal, deadline = self._node.journal, asyncio.get_running_loop().time() + _STOP_SECONDS
        while (result := self._node.result(turn_id)).status in ("running", "parked"):
            if asyncio.get_running_loop().time() > deadline:
                break
            await journal.growth.beyond(result.thread_id, journal.head(result.thread_id).seq)
        return result

    async def _turn(self, ctx: Context, operation: str, **arguments: object) -> AsyncIterator[pb.ExecuteEvent]:
        with _refusing():
            principal = self._authenticate(bearer(ctx))
            principal.require("threads.read", "Following a turn")
            try:
                turn = cast(Turn, await self._control.call(principal, operation, {"agent": self._agent, **arguments}))
            except LaunchError as error:  # no status has its kind
                yield events.event("", pb.ErrorEvent(message=error.message, code=error.kind, is_fatal=True))
                yield events.event("", events.done(pb.DoneReason.ERROR, 0, 0))
                return
            yield events.event(turn.thread_id, events.status("started", turn.id))
            async with aclosing(self._follow(turn)) as told:
                async for news in told:
                    self._authenticate(bearer(ctx))
                    for details in news:
                        yield events.event(turn.thread_id, details)

    async def _follow(self, turn: Turn) -> AsyncGenerator[list[events.Details]]:
        """What is new, at least every `_LOOK_SECONDS`."""
        retelling, journal = Retelling(self._node, turn), self._node.journal
        async with aclosing(self._node.feed.subscribe(turn.thread_id, journal.turn(turn.id).seq)) as items:
            while not retelling.is_over:
                coming = asyncio.ensure_future(anext(items))
                try:
                    while not (await asyncio.wait([coming], timeout=_LOOK_SECONDS))[0]:
                        yield retelling.requests()
                finally:
                    coming.cancel()
                    await asyncio.wait([coming])
                yield retelling.tell(coming.result())


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise refusal(explained(error)) from None
