"""A thread as a Markdown timeline, fit for an incident review."""

import re
from collections.abc import Iterable, Iterator

from reeve.core import events as ev
from reeve.core.text import visible


def timeline(records: Iterable[ev.Record]) -> Iterator[str]:
    """Blocks of Markdown. Whatever a person, model or tool wrote is fenced, so it cannot pose as part of the record."""
    titles: dict[str, str] = {}
    last = None
    for last in records:
        yield from _blocks(last, f"`{last.at[:19]}Z`", titles)
    if last:
        yield f"---\n\nThe record ends at event {last.seq}, whose link in the chain is `{last.link}`."


def _blocks(record: ev.Record, at: str, titles: dict[str, str]) -> Iterator[str]:
    match event := record.event:
        case ev.ThreadStarted():
            yield f"# Thread {_code(event.name or record.stream)}"
            forked = f", branching from `{event.parent}`" if event.parent else ""
            yield f"`{record.stream}` was started by {_code(event.by)} at {at} in {_code(event.cwd)}{forked}."
        case ev.EnvironmentRefreshed():
            yield f"{at} {_code(event.by)} refreshed the environment."
        case ev.TurnQueued(profile=profile):
            yield f"## Turn `{event.turn_id}`"
            level = "read-only" if profile.read_only else f"allow `{profile.allow}`"
            verb = "asked" if event.prompt else "had the work carry on"
            how = f"agent {_code(profile.agent)}, model {_code(profile.model or '')}, {level}"
            yield f"{at} **{_code(event.by)} {verb}** ({how})"
            yield from _fenced(event.prompt)
        case ev.Steered():
            yield f"{at} **{_code(event.by)} added**"
            yield from _fenced(event.text)
        case ev.Replied(reply=reply) if reply.text.strip():
            yield f"{at} **The agent said**"
            yield from _fenced(reply.text)
        case ev.InterruptRequested():
            yield f"{at} **{_code(event.by)} {'sent a new prompt' if event.superseded else 'interrupted the turn'}**"
        case ev.AgentActed():
            yield f"{at} **The agent reported** that this {'failed' if event.failed else 'was done'}"
            yield from (*_fenced(event.title), *_fenced(event.text))
        case ev.Compacted():
            yield f"{at} The agent's history was compacted."
        case ev.TurnEnded():
            yield f"{at} **The turn ended: {event.status}**"
            yield from _fenced(event.error.message if event.error else "")
        case _:
            yield from _call_blocks(event, at, titles)


def _call_blocks(event: ev.Event, at: str, titles: dict[str, str]) -> Iterator[str]:
    match event:
        case ev.CallJudged(verdict=verdict):
            number = titles.setdefault(event.call_id, f"Call {len(titles) + 1}")
            hosts = ", ".join(map(_code, event.hosts))
            judged = f"effect `{verdict.effect}`, verdict `{verdict.decision}`"
            yield f"{at} **{number}**: {_code(event.tool)} on {hosts}, {judged}"
            yield from _fenced(event.title)
            if (verdict.effect, verdict.decision) != ("read", "allow"):
                yield f"Rule {_code(verdict.rule)} of policy {_code(verdict.policy)}: {_code(verdict.reason)}"
        case ev.InteractionOpened(interaction):
            yield f"{at} Request `{interaction.id}` was put to a person."
            yield from _fenced(interaction.context.diff, "diff")
            for item in interaction.context.plan:
                yield f"Step {item.step}, on {', '.join(map(_code, item.context.hosts))}"
                yield from _fenced(item.context.diff, "diff") if item.context.diff else _fenced(item.title)
        case ev.InteractionSettled():
            yield f"{at} **Request `{event.interaction_id}` was {event.status} by {_code(event.by)}**"
            yield from _fenced(event.answer.words)
        case ev.EgressRefused():
            destination = _code(f"{event.host}:{event.port}")
            yield f"{at} {titles.get(event.call_id, 'A call')}: **the sandbox denied a connection** to {destination}"
        case ev.CallFinished():
            yield f"{at} {titles.get(event.call_id, 'A call')} ended: **{event.status}**"
            yield from _fenced(event.text)
        case ev.JobEnded(outcome):
            yield f"{at} {titles.get(outcome.call_id, 'A call')}: its job was found ended: **{outcome.status}**"
            yield from _fenced(outcome.text)
        case ev.EditUndone():
            yield f"{at} **{_code(event.by)} undid the edit** of {_code(event.path)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = " ".join(visible(text).split()) or "-"
    ticks, pad = _ticks(line, 1), " " * ("`" in line)
    return f"{ticks}{pad}{line}{pad}{ticks}"


def _fenced(text: str, language: str = "text") -> Iterator[str]:
    if text.strip():
        yield f"{_ticks(text, 3)}{language}\n{visible(text).rstrip()}\n{_ticks(text, 3)}"
