"""The effect of a shell script: its parts, and what each one would do. Nothing is run to find out."""

from collections.abc import Mapping
from types import MappingProxyType

from msgspec import Struct, structs

from reeve.core.actions import LOCAL, Part, Place
from reeve.core.placeholders import placeholders_in
from reeve.warden.effects.record import Record, TooLarge
from reeve.warden.effects.scope import Scope
from reeve.warden.effects.table import Program
from reeve.warden.effects.walk import walk
from reeve.warden.effects.word import UNKNOWN

__all__ = ["Program", "Scene", "analyse"]


class Scene(Struct, frozen=True, kw_only=True):
    """Where a script starts."""

    place: Place
    env: Mapping[str, str]  # the thread's environment; meaningless once the place is not local
    secret_variables: frozenset[str] = frozenset()  # variables whose values are secrets


def analyse(script: str, scene: Scene, declared: Mapping[str, Program] = MappingProxyType({})) -> tuple[Part, ...]:
    """The parts of a script in the order that they run, at least one. What cannot be followed is opaque."""
    secrets = {name: scene.env.get(name, "") for name in scene.secret_variables}
    scope = Scope(scene.place, scene.env, secrets) if scene.place.host == LOCAL else Scope(scene.place, None, {})
    record = Record(declared)
    try:
        walk(script, scope, UNKNOWN, record)
    except TooLarge:
        record.parts.append(Part(text=script[:200], effect="opaque", why="is too large to follow", place=scene.place))
    parts = record.parts or [Part(text=script, effect="read", why="runs nothing", place=scene.place)]
    # A placeholder is restored wherever it stands, so one that was not traced to a part still has to be reported.
    if lost := tuple(p for p in placeholders_in(script) if not any(p in part.secrets for part in parts)):
        parts[-1] = structs.replace(parts[-1], secrets=parts[-1].secrets + lost)
    return tuple(parts)
