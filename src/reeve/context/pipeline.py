"""From sources to the text in the system prompt: gather, redact, cut and fence, in that order.

Providers cache a prompt by its prefix. So the sections go from the most stable to the least, none holds a clock, and
a later turn keeps the text of the one before for as long as that does not mislead.
"""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Protocol

from reeve.context import machine, standing, workspace
from reeve.context.earlier import earlier_threads
from reeve.context.git import git
from reeve.context.workplace import Piece, Workplace
from reeve.core.config import ContextSource
from reeve.core.placeholders import PLACEHOLDER
from reeve.core.tasks import together
from reeve.core.text import clean
from reeve.journal.reader import Reader
from reeve.journal.state import ThreadState
from reeve.rulebooks.rulebook import Heading

PATIENCE_SECONDS = 2
_ORDER = (
    *("environment", "tools", "hosts", "rulebooks", "secrets", "workplace"),
    *("instructions", "target", "layout", "git", "threads"),
)
_CURRENT = ("hosts", "rulebooks", "secrets", "workplace", "target")  # stale text in these would mislead
_FROM_FILES: dict[ContextSource, Callable[[Workplace], list[Piece]]] = {
    "environment": machine.environment,
    "tools": machine.tools,
    "instructions": workspace.instructions,
    "target": machine.target,
    "layout": workspace.layout,
}
_SECTION = r"(?ms)^<(\w+)>\n(.*?)\n</\1>$"
_FENCE = rf"(?i)<(?=/?(?:{'|'.join(_ORDER)})\s*>)"
Sections = dict[str, list[Piece]]


class Redaction(Protocol):
    """The thread's own, from the gate."""

    def hide(self, text: str) -> str: ...

    def mask(self, text: str) -> str: ...

    def grant(self, name: str) -> str: ...


async def assemble(
    place: Workplace, rulebooks: Sequence[Heading], journal: Reader, thread: ThreadState, redaction: Redaction
) -> str:
    """The context of the thread's next turn."""
    chosen, kept = place.profile.context, _last_context(thread, place)
    sections: Sections = {
        "hosts": standing.hosts(place),
        "rulebooks": standing.rulebooks(rulebooks),
        "secrets": standing.secrets(place, redaction.grant),
        "workplace": standing.workplace(place),
    }
    if kept:
        current = _redact(sections | await _gather(place, [name for name in chosen if name in _CURRENT]), redaction)
        if all(kept.get(name) == current.get(name) for name in _CURRENT):
            return _join({name: redaction.mask(text) for name, text in kept.items()})  # the vault may have grown
    sections |= await _gather(place, chosen)
    if "threads" in chosen:
        sections["threads"] = earlier_threads(place, journal, thread.id)
    return _join(_redact(sections, redaction))


def _last_context(thread: ThreadState, place: Workplace) -> dict[str, str]:
    """The sections of the turn before, if it chose the same sources and hid the same things."""
    for turn in reversed(thread.turns.values()):
        if turn.started:
            then, now = turn.queued.profile, place.profile
            alike = set(then.context) == set(now.context) and then.privacy == now.privacy
            return dict(re.findall(_SECTION, turn.started.context)) if alike else {}
    return {}


async def _gather(place: Workplace, names: Sequence[ContextSource]) -> Sections:
    """Context is a convenience, so a source that fails or stalls is left out, and the turn goes on."""
    sections: Sections = {}

    async def read(name: ContextSource) -> None:
        with suppress(OSError):  # which a timeout is too
            async with asyncio.timeout(PATIENCE_SECONDS):
                sections[name] = await (git(place) if name == "git" else asyncio.to_thread(_FROM_FILES[name], place))

    if wanted := [name for name in ("git", *_FROM_FILES) if name in names]:
        await together(*map(read, wanted))
    return sections


def _redact(sections: Sections, redaction: Redaction) -> dict[str, str]:
    """Twice over, since a secret that one piece gives away may stand bare in an earlier one."""

    def hide(piece: Piece) -> str:
        if piece.foreign:
            return PLACEHOLDER.sub("[hidden]", redaction.mask(clean(piece.text)))
        return redaction.hide(piece.text)

    hidden = {name: [(hide(piece), piece.limit) for piece in pieces] for name, pieces in sections.items() if pieces}
    return {
        name: re.sub(_FENCE, "&lt;", "\n".join(_clip(redaction.mask(text), limit) for text, limit in pieces))
        for name, pieces in hidden.items()
    }


def _clip(text: str, limit: int) -> str:
    """The start of a text, to the end of a line or else of a word."""
    if len(text) <= limit:
        return text
    end = next((end for mark in "\n " if (end := text.rfind(mark, limit // 2, limit)) > 0), limit)
    return f"{text[:end]} [the rest is cut]"


def _join(sections: Mapping[str, str]) -> str:
    return "\n\n".join(f"<{name}>\n{sections[name]}\n</{name}>" for name in _ORDER if name in sections)
