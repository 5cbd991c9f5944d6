"""The next snapshot, as a pure function of the last. An event of a type that it does not know changes nothing."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from reeve.core.conversation import Usage
from reeve.core.events import REEVE
from reeve.tui.link import Json
from reeve.tui.state import (
    Card,
    Change,
    Entry,
    Heard,
    Listed,
    Noted,
    Offline,
    Opened,
    OpenTurn,
    Previewed,
    Said,
    State,
)

MAX_ENTRIES = 2500
E = TypeVar("E", bound=Entry)


def reduce(state: State, change: Change) -> State:
    match change:
        case Heard(line, "") if "seq" not in line:
            return _live(state, line)
        case Heard(line, "") if line["seq"] > state.seq:
            return _stored(replace(state, seq=line["seq"], notice="", offline=""), line)
        case Heard(line, within) if within:
            entries = _edit(state.entries, within, lambda card: replace(card, steps=_delegated(card.steps, line)))
            return _settle(replace(state, entries=entries), line)
        case Opened(thread, choice):
            return State(thread=thread, pending=thread.pending, inbox=state.inbox, choice=choice, outlook=state.outlook)
        case Listed(pending, inbox):
            return replace(state, pending=pending, inbox=inbox)
        case Previewed(choice, outlook):
            return replace(state, choice=choice, outlook=outlook)
        case Noted(text, kind) if not state.entries or state.entries[-1] != Said(_key(state, -1), kind, text):
            return _say(state, kind, text)
        case Offline(reason):
            return replace(state, offline=reason, draft="" if reason else state.draft)
    return state


def _live(state: State, line: Json) -> State:
    match line["type"]:
        case "text":
            return replace(state, draft=state.draft + line["text"], notice="")
        case "notice" | "fell_behind":
            return replace(state, draft="", notice=line["text"])
        case "output":
            shown = _edit(
                state.entries,
                line["call_id"],
                lambda it: replace(it, text=line["text"]) if it.status == "running" else it,
            )
            return replace(state, entries=shown)
    return state


def _stored(state: State, line: Json) -> State:
    if "usage" in line:
        state = replace(state, usage=state.usage + msgspec.convert(line["usage"], Usage))
    match line:
        case {"type": "thread_started", "parent": str(parent)}:
            return _say(state, "note", f"This thread branches from {parent}.")
        case {"type": "turn_queued"}:
            prompt = line["prompt"] or ("" if line.get("dispatch") == "client" else "(carry on)")
            queued = replace(state, turns=(*state.turns, OpenTurn(line["turn_id"], prompt)))
            return queued if state.turns else _begin(queued)
        case {"type": "turn_ended"}:
            return _end(state, line)
        case {"type": "interrupt_requested"} if state.turns and state.turns[0].id == line["turn_id"]:
            return replace(state, stopping=True)
        case {"type": "steered"} if line["by"] != REEVE:
            return _say(state, "steer", line["text"])
        case {"type": "replied", "reply": reply}:
            state = _say(replace(state, draft=""), "reply", reply.get("text", ""))
            return _add(state, *map(_card, reply.get("calls", ())))
        case {"type": "call_requested"}:
            return _add(state, _card(line["call"]))
        case {"type": "agent_acted"}:
            status, remarks = "failed" if line["failed"] else "ok", ("reported by the agent",)
            card = Card(key=_key(state), tool="", title=line["title"], status=status, remarks=remarks)
            return _add(state, replace(card, text=line["text"]))
        case {"type": "agent_logged"}:
            return _say(state, "note", line["text"])
        case {"type": "compacted"}:
            return _say(state, "note", "The history was getting long, and was compacted.")
        case {"type": "edit_undone"}:
            return _say(state, "note", f"{line['by']} undid the edit of {line['path']}.")
    return _settle(replace(state, entries=_advance(state.entries, line)), line)


def _begin(state: State) -> State:
    return _say(state, "prompt", state.turns[0].prompt) if state.turns else state


def _end(state: State, line: Json) -> State:
    was_first = bool(state.turns) and state.turns[0].id == line["turn_id"]
    state = replace(state, turns=tuple(turn for turn in state.turns if turn.id != line["turn_id"]))
    if not was_first:
        return state
    state = replace(state, draft="", stopping=False)
    if line["status"] == "interrupted":
        state = _say(state, "note", "Interrupted.")
    if line.get("error"):
        state = _say(state, "error", line["error"]["message"])
    if finding := line.get("finding"):
        state = _say(state, "note", f"Verdict: {finding['verdict']}. {finding['summary']}")
    return _begin(state)


def _settle(state: State, line: Json) -> State:
    if line["type"] != "interaction_settled":
        return state
    pending, inbox = (
        tuple(it for it in listed if it.id != line["interaction_id"]) for listed in (state.pending, state.inbox)
    )
    return replace(state, pending=pending, inbox=inbox)


def _delegated(steps: tuple[Card, ...], line: Json) -> tuple[Card, ...]:
    if line["type"] == "replied":
        return (*steps, *map(_card, line["reply"].get("calls", ())))
    return _advance(steps, line)


def _advance(entries: tuple[E, ...], line: Json) -> tuple[E, ...]:
    """Move a call along its path."""

    def change(call_id: str, **fields: Any) -> tuple[E, ...]:
        return _edit(entries, call_id, lambda card: replace(card, **fields))

    def remark(key: str, text: str) -> tuple[E, ...]:
        return _edit(entries, key, lambda card: replace(card, remarks=(*card.remarks, text), asked=""))

    match line:
        case {"type": "call_judged", "verdict": verdict}:
            return change(line["call_id"], title=line["title"], hosts=tuple(line["hosts"]), effect=verdict["effect"])
        case {"type": "interaction_opened", "interaction": asked}:
            diff = {"diff": asked["context"]["diff"]} if asked["context"]["diff"] else {}
            return change(asked["call_id"], status="asking", asked=asked["id"], **diff)
        case {"type": "interaction_settled"}:
            by = "" if line["by"] == REEVE else f" by {line['by']}"
            return remark(line["interaction_id"], f"{line['status']}{by}")
        case {"type": "call_started"}:
            return _edit(entries, line["call_id"], lambda card: _start(card, line))
        case {"type": "egress_refused"}:
            return remark(line["call_id"], f"the sandbox refused {line['host']}:{line['port']}")
        case {"type": "call_finished" | "job_ended"}:
            outcome = line.get("outcome", line)
            status = "background" if outcome["job"] and line["type"] == "call_finished" else outcome["status"]
            return change(outcome["call_id"], status=status, text=outcome["text"], exit_status=outcome["exit_status"])
    return entries


def _start(card: Card, line: Json) -> Card:
    steps = tuple(replace(_card(step["call"]), lane=step["lane"]) for step in line["steps"])
    child = line["witness"].partition(" ")[0] if card.tool == "delegate" else ""
    return replace(card, status="running", steps=steps or card.steps, child=child)


def _card(call: Json) -> Card:
    arguments = call["arguments"]
    title = str(arguments.get("command") or f"{call['tool']} {arguments.get('path', '')}".strip())
    return Card(key=call["id"], tool=call["tool"], title=title, diff=_diff(call["tool"], arguments))


def _diff(tool: str, arguments: Json) -> str:
    """As far as the arguments tell it. A request brings the true one."""
    sides = {"edit_file": (("-", "old"), ("+", "new")), "write_file": (("+", "content"),)}.get(tool, ())
    return "\n".join(sign + line for sign, name in sides for line in str(arguments.get(name, "")).splitlines())


def _edit(entries: tuple[E, ...], key: str, edit: Callable[[Card], Any]) -> tuple[E, ...]:
    """Replace the card of a call or a request, at any depth. It is nearly always among the last."""
    for index in reversed(range(len(entries))):
        if not isinstance(card := entries[index], Card):
            continue
        if key in (card.key, card.asked):
            return (*entries[:index], edit(card), *entries[index + 1 :])
        if card.steps and (steps := _edit(card.steps, key, edit)) is not card.steps:
            return (*entries[:index], cast(E, replace(card, steps=steps)), *entries[index + 1 :])
    return entries


def _key(state: State, offset: int = 0) -> str:
    return str(state.dropped + len(state.entries) + offset)


def _say(state: State, kind: Any, text: str) -> State:
    return _add(state, Said(_key(state), kind, text)) if text.strip() else state


def _add(state: State, *added: Entry) -> State:
    entries = state.entries + added
    excess = max(0, len(entries) - MAX_ENTRIES)
    return replace(state, entries=entries[excess:], dropped=state.dropped + excess)
