"""What this node has, would allow, has spent and has done."""

import os
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct

from reeve.agents.entry import AgentInfo
from reeve.agents.registry import DiscoveryFailure
from reeve.backends.backend import Account
from reeve.control.operation import Arguments, Name, Paged, Path, Request, operation
from reeve.core import cursors
from reeve.core.actions import Decision, Effect
from reeve.core.clock import stamp
from reeve.core.errors import ReeveError
from reeve.runtime.audit import Entry, Filter, latest_entries, place
from reeve.runtime.checking import Check, Checker
from reeve.runtime.threads import checked_folder

Moment = Annotated[datetime, Meta(tz=True)]


class WardenCheck(Arguments, frozen=True, kw_only=True):
    command: Annotated[str, Meta(max_length=1 << 20)]
    host: Name | None = None
    cwd: Path | None = None
    profile: Name = "default"


class AuditList(Paged, frozen=True, kw_only=True):
    since: Moment | None = None
    until: Moment | None = None
    thread_id: Name | None = None
    host: Name | None = None
    user: Annotated[Name | None, Meta(description="Who asked for the work, or answered for it.")] = None
    effect: Effect | None = None
    decision: Decision | None = None


class Agents(Struct, frozen=True):
    agents: list[AgentInfo]
    failures: list[DiscoveryFailure]


class AuditPage(Struct, frozen=True):
    entries: list[Entry]
    next_cursor: str | None


@operation("List agents", "capabilities.read", "agent")
async def agent_list(request: Request, arguments: Arguments) -> Agents:
    """The agents that can be run here, and how far Reeve controls each."""
    entries, failures = request.node.store.agents()
    return Agents(list(map(AgentInfo.of, entries)), failures)


@operation("Judge a command", "capabilities.read", "node", targets=("host",))
async def warden_check(request: Request, arguments: WardenCheck) -> Check:
    """The effect of a shell command, the verdict on it and the reason. Nothing runs."""
    store, cwd = request.node.store, checked_folder(arguments.cwd or os.getcwd())
    checker = Checker(store, cwd, store.config().profile(arguments.profile), request.principal.name)
    return checker.check(arguments.command, arguments.host)


@operation("Get the account", "capabilities.read", "node")
async def account_get(request: Request, arguments: Arguments) -> Account:
    """Tokens and cost, in all and by day and model."""
    return await request.node.backend.account()


@operation("Read the audit", "audit.read", "audit", targets=("thread_id",))
async def audit_list(request: Request, arguments: AuditList) -> AuditPage:
    """Each call with its verdict, approver and outcome, and each operation. The newest first."""
    journal = request.node.journal
    wanted = Filter(
        since=_stamp(arguments.since) if arguments.since else "",
        until=_stamp(arguments.until) if arguments.until else "9",
        thread_id=arguments.thread_id and journal.thread(arguments.thread_id).id,
        host=arguments.host,
        user=arguments.user,
        effect=arguments.effect,
        decision=arguments.decision,
    )
    found = latest_entries(journal, wanted, arguments.limit + 1, cursors.position("audit", arguments.cursor, ("9", "")))
    return AuditPage(*cursors.page("audit", found, arguments.limit, place))


def _stamp(moment: datetime) -> str:
    try:
        return stamp(moment.astimezone(UTC))
    except OverflowError:
        raise ReeveError("invalid_argument", f"{moment} is outside the calendar.") from None
