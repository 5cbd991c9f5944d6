"""What "always allow" stores: a kind of command within a scope, never one exact string."""

import hashlib
import os
import shlex
from collections.abc import Iterator

from msgspec import Struct

from reeve.core.actions import LOCAL, Effect, Part, within
from reeve.core.text import visible
from reeve.warden import reach
from reeve.warden.guards import family, habits

MAX_SCRIPT_BYTES = 16 << 20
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
    # Where neither a verb nor a file says what the program will do, the arguments and variables are part of the scope.
    args: tuple[str, ...] | None = None
    variables: tuple[str, ...] = ()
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


def allowance_for(part: Part, workspace: str | None) -> Allowance | None:
    """The narrowest allowance that lets the part run again. None if no scope can honestly describe it.

    `workspace` is the thread's directory with links resolved, if that is narrow enough to be a scope.
    """
    opaque, local = part.effect == "opaque", part.place.host == LOCAL
    context = {key: value for key, value in part.context.items() if value is not None}
    variables = {name: value for name, value in part.assignments.items() if value is not None}
    if not part.program or part.computed or len(context) < len(part.context) or (local and not part.place.cwd):
        return None
    scripts = _scripts(part) if opaque else ()
    if scripts is None or len(variables) < len(part.assignments):
        return None
    cwd = os.path.realpath(part.place.cwd or "/") if local else part.place.cwd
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
        context=tuple(sorted(context.items())),
        directory=directory,
        paths=tuple(sorted(outside)),
        args=part.args if exact else None,
        variables=tuple(sorted(f"{name}={value}" for name, value in variables.items() if exact or name.isupper())),
        scripts=scripts,
    )


def _scripts(part: Part) -> tuple[tuple[str, str], ...] | None:
    """The files that say what an opaque part does. None if its code is inline or cannot be read."""
    if not part.binds:
        return None if family(part.program) in habits().interpreters or "/" in part.program else ()
    if part.place.host != LOCAL:
        return None
    scripts = []
    for path in part.binds:
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > MAX_SCRIPT_BYTES:
                return None
            with open(path, "rb") as file:
                scripts.append((path, hashlib.file_digest(file, "sha256").hexdigest()))
        except OSError:
            return None
    return tuple(scripts)
