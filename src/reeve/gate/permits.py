"""What an agent means to do with a tool of its own. The gate judges and asks as ever, and the agent executes."""

import os
from collections.abc import Iterable, Mapping
from typing import ClassVar, Literal

from msgspec import Struct, structs

from reeve.core import tomlfile
from reeve.core.actions import Action, Effect, Part, Place, Rewrite, Script
from reeve.core.conversation import ToolSpec
from reeve.tools.tool import Arguments, Job, Result
from reeve.warden.effects.paths import holds_credentials
from reeve.warden.guards import followed

PERMIT = "agent_action"


class Intent(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Give a `command` for Warden to judge, or else a `title` with the `effect` and the files that it touches."""

    command: str = ""
    title: str = ""
    effect: Effect | None = None  # for a command, the least that it counts as; for anything else `opaque` by default
    cwd: str | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    timeout_s: float | None = None  # after which a request for it expires


class Outcome(Struct, frozen=True):
    ok: bool
    text: str  # redacted; of a refusal, the reason


def action_of(intent: Intent, cwd: str) -> Action:
    place = Place(cwd=os.path.join(cwd, intent.cwd) if intent.cwd else cwd)
    title = intent.command or intent.title or "something that the agent does not describe"
    writes = _located((*intent.writes, *(rewrite.path for rewrite in intent.rewrites)), place)
    own = Part(
        text=title,
        effect=intent.effect or "opaque",
        why="the agent says so" if intent.effect == "destroy" else "",
        place=place,
        program=PERMIT,
        paths=(*_located(intent.reads, place), *writes),
        writes=writes,
    )
    return Action(
        title=title,
        scripts=(Script(intent.command, place),) if intent.command else (),
        parts=(own,) if intent.effect or not intent.command else (),
        rewrites=intent.rewrites,
        ttl_s=intent.timeout_s,
    )


def exposures(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Those that name a credentials file, with a caution. Reeve's own tools may read one only because they redact."""
    caution = "names a credentials file, and Reeve cannot redact what the agent's own tool gives it"
    return tuple(
        structs.replace(part, cautions=(caution,))
        for part in parts
        if any(holds_credentials(path) for path in followed(part).paths if path)
    )


def _located(paths: tuple[str, ...], place: Place) -> tuple[str, ...]:
    named = [os.path.normpath(os.path.join(place.cwd or "/", path.replace("\0", ""))) for path in paths]
    return tuple(dict.fromkeys((*named, *map(os.path.realpath, named))))


class Permit:
    """It is offered to no model: only an agent's adapter calls it."""

    spec = ToolSpec(PERMIT, "", {"type": "object"})
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {}

    def __init__(self, cwd: str) -> None:
        self._cwd = cwd

    async def describe(self, arguments: Arguments) -> Action:
        return action_of(tomlfile.convert(arguments, Intent, PERMIT), self._cwd)

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        return ""

    async def run(self, arguments: Arguments, job: Job) -> Result:
        return Result(summary="Allowed. The agent carries it out itself.")

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        return None  # the agent is told only once the outcome is stored
