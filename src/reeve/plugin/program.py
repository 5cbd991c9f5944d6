"""The plugin SDK: one function, as a program that a host can start."""

import argparse
import asyncio
import hmac
import os
import socket
import sys
import traceback
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from typing import Any

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.request import RequestContext

from reeve.agents.plugin.wire import HOST_TOKEN_HEADER, TOKEN_VARIABLE, pb, service
from reeve.core.errors import ReeveError
from reeve.gate.permits import Outcome
from reeve.plugin import events
from reeve.plugin.exchange import Line, PluginExchange
from reeve.plugin.listening import bearer, listen, unix_socket

Work = Callable[[PluginExchange], Awaitable[None]]
Context = RequestContext[Any, Any]


def serve(work: Work, *, name: str, version: str = "", can_resume: Callable[[str], bool] | None = None) -> None:
    """Listen where the command line says, and call `work` for each prompt, until SIGINT or SIGTERM.

    A plugin that stores conversations by `session_id` gives `can_resume`, which tells whether it has one. Any other is
    told the whole thread in each prompt.
    """
    about = (work.__doc__ or "").strip().partition("\n")[0]
    parser = argparse.ArgumentParser(description=about or f"The agent plugin {name}. A host starts it.")
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--socket", metavar="PATH", help="listen on a Unix socket")
    where.add_argument("--port", type=int, help=f"listen on 127.0.0.1, for callers with the token in {TOKEN_VARIABLE}")
    options, token = parser.parse_args(), os.environ.pop(TOKEN_VARIABLE, "")
    if options.port is not None and not token:
        parser.error(f"--port needs a token in {TOKEN_VARIABLE}, because any user here can reach a port")
    able = pb.AgentCapabilities(streaming=True, tool_use=True, agentic=True, session_resumption=bool(can_resume))
    info = pb.GetInfoResponse(name=name, display_name=name, description=about, version=version, capabilities=able)
    with ExitStack() as stack:
        try:
            opened = (
                unix_socket(options.socket) if options.socket else socket.create_server(("127.0.0.1", options.port))
            )
            listening = stack.enter_context(opened)
        except (OSError, OverflowError, ReeveError) as error:
            sys.exit(f"{name}: {error}")
        asyncio.run(listen(_Program(work, info, can_resume, token), listening))


class _Program(service.AgentPlugin):
    def __init__(self, work: Work, info: pb.GetInfoResponse, can_resume: Callable[[str], bool] | None, token: str):
        self._work, self._info, self._can_resume, self._token = work, info, can_resume, token
        self._running: dict[str, tuple[Line, asyncio.Task[None]]] = {}

    async def get_info(self, request: pb.GetInfoRequest, ctx: Context, /) -> pb.GetInfoResponse:
        self._admit(ctx)
        return self._info

    def execute(self, request: pb.ExecuteRequest, ctx: Context, /) -> AsyncIterator[pb.ExecuteEvent]:
        self._admit(ctx)
        return self._stream(request, str(uuid.uuid4()), ctx, resumed=False)

    def resume(self, request: pb.ResumeRequest, ctx: Context, /) -> AsyncIterator[pb.ExecuteEvent]:
        self._admit(ctx)
        if not (_is_uuid(request.session_id) and self._can_resume and self._can_resume(request.session_id)):
            raise ConnectError(Code.NOT_FOUND, "The plugin does not have that session.")
        opening = pb.ExecuteRequest(prompt=request.prompt, work_dir=request.work_dir)
        return self._stream(opening, request.session_id, ctx, resumed=True)

    async def approve(self, request: pb.ApproveRequest, ctx: Context, /) -> pb.ApproveResponse:
        self._admit(ctx)
        line, _ = self._running.get(request.session_id, (None, None))
        accepted = bool(line and line.answer(request.operation_id, Outcome(request.approved, request.feedback)))
        return pb.ApproveResponse(accepted=accepted, message="" if accepted else "No such request is waiting.")

    async def cancel(self, request: pb.CancelRequest, ctx: Context, /) -> pb.CancelResponse:
        self._admit(ctx)
        _, task = self._running.get(request.session_id, (None, None))
        if not (task and task.cancel()):
            return pb.CancelResponse(final_state="idle")
        await asyncio.wait([task])
        return pb.CancelResponse(cancelled=True, final_state="cancelled")

    def _admit(self, ctx: Context) -> None:
        if self._token and not hmac.compare_digest(bearer(ctx).encode(), self._token.encode()):
            raise ConnectError(Code.UNAUTHENTICATED, "The token is missing or wrong.")

    async def _stream(
        self, request: pb.ExecuteRequest, session_id: str, ctx: Context, *, resumed: bool
    ) -> AsyncIterator[pb.ExecuteEvent]:
        if session_id in self._running:
            raise ConnectError(Code.FAILED_PRECONDITION, "That session is at work. Cancel it first.")
        line = Line()
        exchange = PluginExchange(line, request, session_id, resumed, ctx.request_headers.get(HOST_TOKEN_HEADER, ""))
        task = asyncio.create_task(self._attempt(exchange))
        task.add_done_callback(lambda _: _conclude(line, task))
        self._running[session_id] = line, task
        try:
            details: events.Details = events.status("started")
            while not isinstance(details, pb.DoneEvent):
                yield events.event(session_id, details)
                details = await line.events.get()
            yield events.event(session_id, details)
        finally:
            del self._running[session_id]
            if not task.cancelling():  # a second cancellation would cut its tidying short
                task.cancel()
            await asyncio.wait([task])

    async def _attempt(self, exchange: PluginExchange) -> None:
        await self._work(exchange)


def _conclude(line: Line, task: asyncio.Task[None]) -> None:
    reason = pb.DoneReason.CANCELLED if task.cancelled() else pb.DoneReason.SUCCESS
    if not task.cancelled() and (error := task.exception()):
        if isinstance(error, ReeveError):
            code, message = str(error.kind), error.message
        else:
            code, message = "", f"{type(error).__name__}: {error}"
            traceback.print_exception(error)
        reason = pb.DoneReason.ERROR
        line.events.put_nowait(pb.ErrorEvent(message=events.encodable(message), code=code, is_fatal=True))
    line.events.put_nowait(events.done(reason, line.input_tokens, line.output_tokens))


def _is_uuid(text: str) -> bool:
    """So that a plugin may use a session's id as the name of a file."""
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False
