"""What each part is aimed at: the kube context, cloud profile, Terraform workspace and git branch.

A value comes from the part's flags, then its variables, then the files that the program would read. An empty value
means that none is set, and None that it cannot be known before the script runs.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, reduce
from itertools import takewhile
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from reeve.core.actions import LOCAL, Part
from reeve.warden import reach, selections

ContextKey = Literal["kube", "namespace", "aws", "gcloud", "terraform", "git_branch"]
KEYS: tuple[ContextKey, ...] = get_args(ContextKey)
_MAX_WRITTEN = 256  # past this many files, assume that one of them selects a context
_MOVES = frozenset({"cd", "pushd", "popd"})
_SETS_VARIABLES = frozenset({"source", ".", "eval"})


class _Use(Struct, frozen=True, forbid_unknown_fields=True):
    programs: frozenset[str] = frozenset()
    flags: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    unsettled: frozenset[str] = frozenset()


_UNUSED = _Use()


class _Selector(Struct, frozen=True, forbid_unknown_fields=True):
    variables: tuple[str, ...]
    switches: frozenset[str]
    use: tuple[_Use, ...]
    files: tuple[str, ...] = ()


class _Unknown(Exception):
    """The value will be settled only at run time."""


def keys_used(part: Part) -> tuple[ContextKey, ...]:
    """The keys that decide what the part acts on. A program that Warden cannot see into might use any."""
    keys = tuple(key for key in KEYS if (key, part.program) in _uses())
    return keys or (KEYS if part.effect == "opaque" and part.place.host == LOCAL else ())


def stated_context(part: Part, key: ContextKey) -> str | None:
    """The value that the command itself gives, by a flag or an assignment."""
    try:
        return _Lookup(part, {}, _Drift()).stated(key)
    except _Unknown:
        return None


class Contexts:
    """The context of each part of one script. Files are read only for the keys that are asked for."""

    def __init__(self, parts: Sequence[Part], env: Mapping[str, str]) -> None:
        # Parts do not say which loop they are in, so a switch in any loop counts for every loop.
        loops = reduce(_Drift.after, (part for part in parts if part.looped), _Drift())
        self._lookups: list[_Lookup] = []
        drift, moved = _Drift(), False
        for part in parts:
            drift = drift.joined(loops) if part.looped else drift
            # A local part that has no directory, though nothing changed it, runs in a container.
            here = part.place.host == LOCAL and (moved or part.place.cwd is not None)
            self._lookups.append(_Lookup(part, env if here else None, drift))
            drift, moved = drift.after(part), moved or part.program in _MOVES

    def get(self, index: int, key: ContextKey) -> str | None:
        try:
            return self._lookups[index].value(key)
        except (_Unknown, selections.Unreadable):
            return None


class _Drift(Struct, frozen=True):
    """How far the parts so far may have moved things from what can be seen now."""

    switched: frozenset[str] = frozenset()  # keys whose files may differ
    written: frozenset[str] = frozenset()
    sourced: bool = False  # any variable may differ

    def after(self, part: Part) -> "_Drift":
        if part.effect == "read" or part.place.host != LOCAL:
            return self
        sourced = part.effect == "opaque" and (part.program in _SETS_VARIABLES or not part.program)
        return self.joined(_Drift(frozenset(_switched_by(part)), frozenset(part.writes), sourced))

    def joined(self, other: "_Drift") -> "_Drift":
        written = self.written if other.written <= self.written else self.written | other.written
        if len(written) > _MAX_WRITTEN:
            return _Drift(frozenset(KEYS), sourced=self.sourced or other.sourced)
        return _Drift(self.switched | other.switched, written, self.sourced or other.sourced)


def _switched_by(part: Part) -> Iterator[str]:
    if part.effect == "opaque" and not part.verb:
        yield from KEYS
    words = (part.program, *part.verb, *(arg for arg in part.args if arg[:1] != "-" and arg not in part.verb))
    commands = {" ".join(words[:length]) for length in range(1, 5)}
    for key, selector in _selectors().items():
        if not commands.isdisjoint(selector.switches) or any(path.endswith(selector.files) for path in part.writes):
            yield key


class _Lookup(Struct, frozen=True):
    part: Part
    env: Mapping[str, str] | None  # None: on another host, or in a container
    drift: _Drift

    def value(self, key: ContextKey) -> str:
        if stated := self.stated(key):
            return stated
        if key == "aws":
            return ""
        if self.env is None or key in self.drift.switched:
            raise _Unknown
        if key == "terraform":
            workspace = selections.terraform_workspace(self._path("."), self._variable("TF_DATA_DIR"))
            return workspace or ("default" if (key, self.part.program) in _uses() else "")
        if key == "git_branch":
            git_dir = self._flag_of("git", "--git-dir") or self._variable("GIT_DIR")
            return selections.git_branch(self._path("."), git_dir)
        if key == "gcloud":
            folder = self._variable("CLOUDSDK_CONFIG") or self._in_home(".config/gcloud")
            name = self._flag_of("gcloud", "--configuration") or self._variable("CLOUDSDK_ACTIVE_CONFIG_NAME")
            return selections.gcloud_project(self._untouched(folder), name)
        listed = self._flag(("--kubeconfig",)) or self._variable("KUBECONFIG") or self._in_home(".kube/config")
        files = [self._untouched(name) for name in listed.split(":") if name]
        if key == "kube":
            return selections.kube_context(files)
        if "kube" in self.drift.switched:
            raise _Unknown
        return selections.kube_namespace(files, self.value("kube"))

    def stated(self, key: ContextKey) -> str:
        use = _uses().get((key, self.part.program), _UNUSED)
        given = (arg.partition("=")[0] for arg in takewhile("--".__ne__, self.part.args))
        if use.unsettled and not use.unsettled.isdisjoint(given):
            raise _Unknown
        if value := self._flag(use.flags):
            return value
        names = use.variables + _selectors()[key].variables
        return next(filter(None, map(self._variable, names)), "")

    def _flag_of(self, program: str, name: str) -> str:
        return self._flag((name,)) if self.part.program == program else ""

    def _flag(self, names: tuple[str, ...]) -> str:
        """The last value given for a flag, as `-n a`, `-na` or `--name=a`."""
        args, found = self.part.args, ""
        for index, arg in enumerate(args if names else ()):
            if arg == "--":
                break
            name, equals, value = arg.partition("=")
            if name in names and not equals:
                index, value = index + 1, "".join(args[index + 1 : index + 2])
            elif name not in names and arg[:2] in names:
                value = arg[2:]
            elif name not in names:
                continue
            if index in self.part.computed:
                raise _Unknown
            found = value
        return found

    def _variable(self, name: str) -> str:
        if self.drift.sourced:
            value = None
        elif name in self.part.assignments:
            value = self.part.assignments[name]
        elif self.env is None or self.part.place.become:  # sudo keeps or drops a variable as its own rules say
            value = None if self.env is None or name in self.env else ""
        else:
            value = self.env.get(name, "")
        if value is None:
            raise _Unknown
        return value

    def _in_home(self, name: str) -> str:
        if self.part.place.become:
            raise _Unknown
        return os.path.join(self._variable("HOME") or "/", name)

    def _path(self, name: str) -> str:
        path = os.path.join(self.part.place.cwd or "", name)
        if not os.path.isabs(path):
            raise _Unknown
        return os.path.normpath(path)

    def _untouched(self, name: str) -> str:
        path = self._path(name)
        if any(reach.holds(written, path) or reach.inside(written, path) for written in self.drift.written):
            raise _Unknown
        return path


@cache
def _selectors() -> dict[ContextKey, _Selector]:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=dict[ContextKey, _Selector])


@cache
def _uses() -> dict[tuple[ContextKey, str], _Use]:
    return {(key, name): use for key, selector in _selectors().items() for use in selector.use for name in use.programs}
