"""Who did what, where and on whose say: a fold of the journal for people who have to answer for it."""

import heapq
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from reeve.core import events as ev
from reeve.core.actions import LOCAL, Decision, Effect
from reeve.journal.chain import SYSTEM
from reeve.journal.reader import OPEN, Reader
from reeve.journal.state import CallState, ThreadState
from reeve.runtime.discretion import discreet


class Entry(Struct, frozen=True, kw_only=True):
    """A call that was judged, or something that a person did to Reeve itself."""

    at: str
    user: str
    action: str  # a tool or an operation
    title: str
    outcome: ev.CallStatus | Literal["pending", "running"] = "ok"
    thread_id: str | None = None
    call_id: str | None = None
    hosts: tuple[str, ...] = ()
    effect: Effect | None = None
    decision: Decision | None = None
    rule: str | None = None
    reason: str | None = None
    policy: str | None = None
    answered_by: str | None = None
    exit_status: int | None = None


class Filter(Struct, frozen=True, kw_only=True):
    since: str = ""
    until: str = "9"
    thread_id: str | None = None
    host: str | None = None
    user: str | None = None  # who asked for the work, or answered for it
    effect: str | None = None
    decision: str | None = None

    def admits(self, entry: Entry) -> bool:
        return (
            self.since <= entry.at < self.until
            and self.thread_id in (None, entry.thread_id)
            and self.host in (None, *entry.hosts, *(host.rpartition("@")[2] for host in entry.hosts))
            and self.user in (None, entry.user, entry.answered_by)
            and self.effect in (None, entry.effect)
            and self.decision in (None, entry.decision)
        )


def latest_entries(journal: Reader, wanted: Filter, limit: int) -> list[Entry]:
    """The most recent that match, oldest first."""
    entries = enumerate(filter(wanted.admits, _entries(journal, wanted)))
    return [entry for _, entry in reversed(heapq.nlargest(limit, entries, key=lambda it: (it[1].at, it[0])))]


def shown_records(journal: Reader, thread_id: str) -> Iterator[ev.Record]:
    """A thread's events as they may be shown or exported."""
    events = (record.event for record in journal.records(thread_id))
    private = any(isinstance(event, ev.TurnQueued) and event.profile.privacy for event in events)
    return map(discreet, journal.records(thread_id)) if private else journal.records(thread_id)


def _entries(journal: Reader, wanted: Filter) -> Iterator[Entry]:
    for row in journal.threads():
        if wanted.thread_id in (None, row.id) and (row.updated_at >= wanted.since or row.status in OPEN):
            thread, refusals = ThreadState(row.id), dict[ev.EgressRefused, str]()
            for record in shown_records(journal, row.id):
                thread.apply(record)
                if isinstance(record.event, ev.EgressRefused):  # each driver that looks at a job reports them anew
                    refusals.setdefault(record.event, record.at)
                elif isinstance(undone := record.event, ev.EditUndone):
                    yield _undo(thread, undone, record.at)
            yield from (_call(thread, call, call.judged) for call in thread.calls.values() if call.judged)
            yield from (_refusal(thread, refused, at) for refused, at in refusals.items())
    for record in journal.records(SYSTEM):
        if operation := _operation(record.event):
            action, title, user = operation
            yield Entry(at=record.at, user=user, action=action, title=title)


def _call(thread: ThreadState, call: CallState, judged: ev.CallJudged) -> Entry:
    approval = thread.interactions[call.started.approval] if call.started and call.started.approval else None
    answered, finished = approval or call.interaction, call.job_ended or call.finished
    return Entry(
        at=call.at,
        user=thread.turns[call.turn_id].queued.by,
        action=judged.tool,
        title=judged.title,
        outcome=finished.status if finished and not finished.job else "running" if call.started else "pending",
        thread_id=thread.id,
        call_id=judged.call_id,
        hosts=judged.hosts,
        effect=judged.verdict.effect,
        decision=judged.verdict.decision,
        rule=judged.verdict.rule,
        reason=judged.verdict.reason,
        policy=judged.verdict.policy,
        answered_by=answered.answered_by if answered else None,
        exit_status=finished.exit_status if finished else None,
    )


def _refusal(thread: ThreadState, refused: ev.EgressRefused, at: str) -> Entry:
    return Entry(
        at=at,
        user=thread.turns[thread.calls[refused.call_id].turn_id].queued.by,
        action="connect",
        title=f"connect to {refused.host}:{refused.port}",
        outcome="denied",
        thread_id=thread.id,
        call_id=refused.call_id,
        hosts=(LOCAL,),
        decision="deny",
        rule="sandbox_network",
        reason="The sandbox's allowlist does not name this destination.",
    )


def _undo(thread: ThreadState, undone: ev.EditUndone, at: str) -> Entry:
    judged = thread.calls[undone.call_id].judged
    return Entry(
        at=at,
        user=undone.by,
        action="undo",
        title=f"undo the edit of {undone.path}",
        thread_id=thread.id,
        call_id=undone.call_id,
        hosts=judged.hosts if judged else (),
        effect="change",
    )


def _operation(event: ev.Event) -> tuple[str, str, str] | None:
    match event:
        case ev.Operated(operation, target, by):
            return operation, target, by
        case ev.ThreadPruned():
            return "threads.prune", event.thread_id, event.by
        case ev.AllowanceGranted():
            return "warden.allow", f"{event.allowance_id}: {event.allowance.description}", event.by
        case ev.AllowanceRevoked():
            return "warden.revoke", event.allowance_id, event.by
    return None
