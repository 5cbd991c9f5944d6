"""The life of an agent's program: one process for each exchange, and what is said when it fails."""

import asyncio
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack

from acp import RequestError
from acp.connection import Connection
from pydantic import ValidationError

from reeve.agents.acp.conversation import AUTH_REQUIRED, Conversation
from reeve.agents.acp.editor import Editor
from reeve.agents.acp.lines import LONGEST_LINE, Lines
from reeve.agents.acp.offer import Offer
from reeve.agents.exchange import Adapter, Exchange
from reeve.agents.tool_server import ToolServer
from reeve.core.agent_config import AgentConfig
from reeve.core.clock import seconds
from reeve.core.errors import JournalError, ReeveError
from reeve.core.launch import LaunchError, Reason
from reeve.core.mcp_servers import resolved
from reeve.core.tasks import race
from reeve.tools.child import GRACE_SECONDS, Child, running

START_SECONDS = 90
_FAULTS = (TimeoutError, ConnectionError, RequestError, ValidationError)


async def host(exchange: Exchange, program: str, config: AgentConfig) -> None:
    adapter = Adapter(exchange)
    try:
        env = {**adapter.premises.env, **resolved(config.env, adapter.premises.secret)}
    except JournalError:
        raise
    except ReeveError as error:
        raise await adapter.launch_error("secret_missing", error.message) from None
    async with AsyncExitStack() as stack:
        # It starts here and not in the workspace, where `npx` and `python -m` would run what a repository holds.
        # A longer path than /tmp's might not fit the name of a socket.
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="reeve-acp-", dir="/tmp", ignore_cleanup_errors=True)
        )
        try:
            start = running([program, *config.acp[1:]], env, folder, LONGEST_LINE)
            child = await stack.enter_async_context(start)
        except (OSError, ValueError) as error:
            raise await adapter.launch_error("exited_early", f"Its program cannot start: {error}") from None
        try:
            async with ToolServer(exchange) as tools:
                await _converse(exchange, child, tools, Offer(tools, folder), seconds(config.idle_timeout))
        except LaunchError:
            await exchange.log(child.stderr_tail())
            raise


async def _converse(exchange: Exchange, child: Child, tools: ToolServer, offer: Offer, idle_s: float) -> None:
    assert child.stdout
    assert child.stdin
    editor = Editor(exchange, tools)
    lines = Lines(child.stdout, child.stdin, editor.notified)
    async with offer.serving() as server, Connection(editor.answer, lines) as connection:
        conversation = Conversation(connection, exchange, editor)

        def activity() -> int | None:
            return None if editor.requests_under_way or offer.calls_under_way else lines.received

        try:
            async with asyncio.timeout(START_SECONDS):
                await conversation.open(server)
            await race(conversation.prompt(), tools.stopped.wait(), _until_silent(activity, idle_s))
        except _FAULTS as fault:
            reason, what = await _diagnose(fault, child, lines)
            if not editor.prompted or reason == "not_logged_in":
                raise await Adapter(exchange).launch_error(reason, f"The agent cannot start: {what}") from None
            await exchange.log(child.stderr_tail())
            raise ReeveError("unavailable", f"The agent failed: {what}") from None


async def _until_silent(activity: Callable[[], int | None], idle_s: float) -> None:
    """`activity` counts the agent's messages, and is None while it waits for Reeve."""
    last, quiet = None, 0
    while quiet < 10:
        await asyncio.sleep(idle_s / 10)
        before, last = last, activity()
        quiet = quiet + 1 if last is not None and last == before else 0
    raise TimeoutError(f"it sent nothing for {idle_s:g} s, which is its `idle_timeout`.")


async def _diagnose(fault: Exception, child: Child, lines: Lines) -> tuple[Reason, str]:
    if isinstance(fault, RequestError):
        said = f"{fault} {fault.data}" if fault.data else str(fault)
        return "not_logged_in" if fault.code == AUTH_REQUIRED else "session_refused", said
    if isinstance(fault, ValidationError):
        return "bad_handshake", f"its answer is not ACP's {fault.title}."
    if lines.fault:
        return "bad_handshake", lines.fault
    stray = " What it wrote on standard output is not ACP." if lines.stray else ""
    if isinstance(fault, TimeoutError):
        return "no_answer", (str(fault) or f"it was not ready after {START_SECONDS} s.") + stray
    await child.wait(GRACE_SECONDS)  # the end of its output is noticed before its exit
    return "exited_early", (child.ending or "it closed its standard output.") + stray
