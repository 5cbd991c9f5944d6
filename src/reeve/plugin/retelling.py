"""A turn of Reeve's, as the events of the plugin protocol."""

from collections.abc import Iterator
from datetime import datetime

import msgspec

from reeve.agents.plugin.wire import pb, request_for
from reeve.core import events as ev
from reeve.core.actions import LOCAL, worst
from reeve.core.interactions import Context, Interaction
from reeve.core.text import cut
from reeve.gate.permits import PERMIT, Intent
from reeve.plugin import events
from reeve.plugin.events import Details
from reeve.runtime.feed import Live
from reeve.runtime.node import Node
from reeve.runtime.results import Turn

_FIELD_CHARS = 100_000
_REASONS = {"done": pb.DoneReason.SUCCESS, "failed": pb.DoneReason.ERROR, "interrupted": pb.DoneReason.CANCELLED}
_STATUSES = {"ok": pb.CommandStatus.COMPLETED, "failed": pb.CommandStatus.FAILED, "unknown": pb.CommandStatus.FAILED}


class Retelling:
    def __init__(self, node: Node, turn: Turn) -> None:
        self._node, self._turn = node, turn
        self._judged: dict[str, ev.CallJudged] = {}
        self._offered: set[str] = set()
        self._previewed = ""  # of the reply being written
        self._has_begun = self._lost_preview = self.is_over = False

    def tell(self, item: ev.Record | Live) -> list[Details]:
        event = item.event if isinstance(item, ev.Record) else item
        match event:
            case ev.TurnEnded(turn_id=self._turn.id):
                self.is_over = True
                return self._ending(event)
            case ev.TurnStarted():
                self._has_begun = event.turn_id == self._turn.id
            case _ if self._has_begun:  # before that, the turn ahead is winding up
                return self._progress(event)
        return []

    def requests(self) -> list[Details]:
        """Those that are new, with a delegate's among them."""
        new = [it for it in self._node.journal.pending(turns=[self._turn.id]) if it.id not in self._offered]
        self._offered.update(it.id for it in new)
        return list(map(_request, new))

    def _progress(self, event: ev.Event | Live) -> list[Details]:
        match event:
            case Live(type="text") if not self._lost_preview:
                self._previewed += event.text
                return [*events.texts(event.text)]
            case Live():
                self._lost_preview |= event.type == "fell_behind" or bool(self._previewed)
                return [events.status("notice", event.text)] if event.type == "notice" else []
            case ev.Replied():
                return [*events.texts(self._rest(event.reply.text))]
            case ev.InteractionOpened():
                return self.requests()
            case ev.CallJudged():
                self._judged[event.call_id] = event
            case ev.CallStarted() | ev.CallFinished() if event.call_id in self._judged:
                return _call(self._judged[event.call_id], event if isinstance(event, ev.CallFinished) else None)
            case ev.AgentActed():
                status = _STATUSES["failed" if event.failed else "ok"]
                return [pb.CommandEvent(command=event.title, status=status, stdout=event.text)]
        return []

    def _rest(self, reply: str) -> str:
        """The protocol cannot take text back, so a reply that differs from its preview follows it whole."""
        sent, self._previewed, self._lost_preview = self._previewed, "", False
        return reply.removeprefix(sent) if reply.startswith(sent) else f"\n{reply}"

    def _ending(self, ended: ev.TurnEnded) -> list[Details]:
        usage = self._node.result(ended.turn_id).usage
        done = events.done(_REASONS[ended.status], usage.input_tokens, usage.output_tokens)
        done.summary = cut(ended.text, _FIELD_CHARS)
        if not (error := ended.error):
            return [done]
        if error.kind == "deadline_exceeded":
            done.reason = pb.DoneReason.TIMEOUT
        return [pb.ErrorEvent(message=error.message, code=error.kind, is_fatal=True), done]


def _request(asked: Interaction) -> Details:
    if asked.kind != "permission":
        return events.status("question", f"{asked.title} Answer it with `reeve answer {asked.id}` on the server.")
    context, opened = asked.context, datetime.fromisoformat(asked.created_at)
    lifetime = datetime.fromisoformat(asked.expires_at) - opened if asked.expires_at else None
    # A host shows and judges a command as it stands, so one that has more to it goes as a description.
    is_plain = not (context.plan or context.secrets or list(_whereabouts(context)))
    # Nothing here differs when the request is repeated, or a host that has parked could not match it.
    intent = Intent(
        command=context.command if is_plain else "",
        title=cut("\n".join(filter(None, _described(asked.title, context))), _FIELD_CHARS),
        effect=worst((asked.effect, "change")),  # policy here has asked, so no host may wave it through as a read
        cwd=context.cwd or None,
        timeout_s=round(lifetime.total_seconds()) if lifetime else None,
    )
    return request_for(asked.id, intent)


def _described(title: str, context: Context) -> Iterator[str]:
    yield from (context.command or title, *_whereabouts(context), context.reason, context.diff)
    for item in context.plan:
        yield from _described(item.title, item.context)


def _whereabouts(context: Context) -> Iterator[str]:
    if set(context.hosts) - {LOCAL}:
        yield f"On {', '.join(context.hosts)}"
    if context.become:
        yield "As root, through sudo"
    yield from (f"With {key}={value or 'unknown'}" for key, value in context.target.items())


def _call(judged: ev.CallJudged, finished: ev.CallFinished | None) -> list[Details]:
    title, text = cut(judged.title, _FIELD_CHARS), cut(finished.text, _FIELD_CHARS) if finished else ""
    if judged.tool == PERMIT:  # the agent reports what came of it
        return []
    if judged.tool == "run_command":
        status = _STATUSES.get(finished.status, pb.CommandStatus.CANCELLED) if finished else pb.CommandStatus.RUNNING
        code = finished and finished.exit_status
        return [pb.CommandEvent(command=title, status=status, exit_code=code or 0, stdout=text)]
    call = pb.ToolCallEvent(tool_id=judged.call_id, tool_name=judged.tool, arguments_json=_json(title=title))
    if finished:
        call.completed, call.result_json = True, _json(status=finished.status, text=text)
    return [call]


def _json(**fields: str) -> str:
    return msgspec.json.encode(fields).decode()
