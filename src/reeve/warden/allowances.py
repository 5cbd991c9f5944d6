"""What "always allow" stores: a kind of command within a scope, never one exact string."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence

from msgspec import Struct

from reeve.core.actions import LOCAL, Effect, Part, within
from reeve.core.text import visible
from reeve.warden import reach
from reeve.warden.guards import habits

MAX_SCRIPT_BYTES = 16 << 20
_COMPUTED_PROGRAM = re.compile(r"""(?:\w+=\S*\s+)*[^\s=]*[$`]""")
_CONTEXT_NAMES = {
    "kube": "kube context",
    "namespace": "namespace",
    "aws": "AWS profile",
    "gcloud": "Google Cloud project",
    "terraform": "Terraform workspace",
    "git_branch": "git branch",
}


class Allowance(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    program: str
    verb: tuple[str, ...] = ()
    effect: Effect = "change"  # the highest that it covers
    host: str = LOCAL
    become: bool = False
    context: tuple[tuple[str, str], ...] = ()
    directory: str | None = None  # it runs in or under this, and changes only files under it and `paths`
    paths: tuple[str, ...] = ()
    args: tuple[str, ...] | None = None  # part of the scope where neither a verb nor a file says what it will do
    variables: tuple[str, ...] = ()  # NAME=value, for each that the script gives it
    scripts: tuple[tuple[str, str], ...] = ()  # each path with the SHA-256 of its content

    def describe(self) -> str:
        """For a person to read before agreeing."""
        return visible(", ".join(self._phrases())) + "."

    def _phrases(self) -> Iterator[str]:
        words = [*self.variables, self.program, *(self.verb if self.args is None else self.args)]
        breadth = "with any arguments" if self.args is None else "exactly so"
        yield f"Always allow `{shlex.join(words)}` {breadth}"
        yield "on this machine" if self.host == LOCAL else f"on {self.host}"
        if self.become:
            yield "as root"
        yield from (f"with {_CONTEXT_NAMES.get(key, key)} {value}" for key, value in self.context if value)
        if self.directory:
            yield f"within {self.directory}"
        if self.paths:
            yield f"{'also ' if self.directory else ''}changing {' and '.join(self.paths)}"
        yield from (f"while {path} is unchanged" for path, _ in self.scripts)
        yield "but never to destroy anything"

    def covers(self, needed: "Allowance") -> bool:
        return (
            self._kind() == needed._kind()
            and within(needed.effect, self.effect)
            and set(self.context) <= set(needed.context)
            and set(needed.paths) <= set(self.paths)
        )

    def _kind(self) -> tuple[object, ...]:
        return self.program, self.verb, self.host, self.become, self.directory, self.args, self.variables, self.scripts


def allowance_for(part: Part, earlier: Sequence[Part], workspace: str | None) -> Allowance | None:
    """The narrowest allowance that lets the part run again. None if no scope can honestly describe it.

    `workspace` is the thread's directory with links resolved, if that is narrow enough to be a scope.
    """
    opaque, local = part.effect == "opaque", part.place.host == LOCAL
    unknown = None in part.context.values() or None in part.assignments.values() or (local and not part.place.cwd)
    if unknown or part.computed or (opaque and _is_inline(part)):
        return None
    scripts = _scripts(part, earlier) if opaque else ()
    if scripts is None:
        return None
    cwd = part.place.cwd
    cwd = os.path.realpath(cwd) if cwd and local and cwd != workspace else cwd
    exact = opaque or not (part.verb or part.writes)
    directory = workspace if local and workspace and cwd and not exact and reach.inside(cwd, workspace) else None
    writes = [os.path.realpath(path) for path in part.writes] if local else part.writes
    outside = {path for path in writes if not (directory and reach.inside(path, directory))}
    if directory is None and (exact or not part.writes):
        directory = cwd
    return Allowance(
        program=part.program,
        verb=part.verb,
        effect=part.effect,
        host=part.place.host,
        become=part.place.become,
        context=tuple(sorted((key, value or "") for key, value in part.context.items())),
        directory=directory,
        paths=tuple(sorted(outside)),
        args=part.args if exact else None,
        variables=tuple(sorted(f"{name}={value}" for name, value in part.assignments.items())),
        scripts=scripts,
    )


def _is_inline(part: Part) -> bool:
    """Whether the program is computed, or is an interpreter with no script to name."""
    if _COMPUTED_PROGRAM.match(part.text) or not part.program or "$" in part.program:
        return True
    return not part.binds and (part.program.rstrip("0123456789.") or part.program) in habits().interpreters


def _scripts(part: Part, earlier: Sequence[Part]) -> tuple[tuple[str, str], ...] | None:
    """The files that say what an opaque part does. None if what they will hold cannot be read now."""
    for other in earlier if part.binds else ():
        unseen = other.effect != "read" and not other.writes
        if unseen or any(reach.holds(written, path) for written in other.writes for path in part.binds):
            return None
    if part.binds and part.place.host != LOCAL:
        return None
    scripts = []
    for path in part.binds:
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > MAX_SCRIPT_BYTES:
                return None
            with open(path, "rb") as file:
                scripts.append((path, hashlib.file_digest(file, "sha256").hexdigest()))
        except (OSError, ValueError):
            return None
    return tuple(scripts)
