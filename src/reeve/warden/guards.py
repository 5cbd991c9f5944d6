"""The guards that no rule or level overrides: against wiping a machine, and against an agent steering Reeve."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from reeve.core.actions import LOCAL, Decision, Part
from reeve.warden import reach

_HOMES = re.compile(r"|/root|/var/root|~[^/]*|/(?:home|Users)(?:/[^/]+)?")
_REEVE = re.compile(r"reeve(?:[-_]agent)?(?:\.[\w.]+|[@=\[].*)?")
_OPERATIONS = re.compile(r"/v1/ops/interaction_(?:respond|answer|cancel)")


class Finding(Struct, frozen=True):
    """What one rule or guard says of one part."""

    decision: Decision
    rule: str
    clause: str  # completes "The part ...": "would wipe /"


class Grounds(Struct, frozen=True, kw_only=True):
    """What the guards protect on this machine. Each path is listed as given and with its links resolved."""

    user_home: tuple[str, ...]
    private: tuple[str, ...]  # Reeve's home and its key
    system_policy: str


class _Walkers(Struct, frozen=True, forbid_unknown_fields=True):
    always: frozenset[str]
    skip_hidden: frozenset[str]
    show_hidden: frozenset[str]
    flags: dict[str, frozenset[str]]


class Habits(Struct, frozen=True, forbid_unknown_fields=True):
    removers: frozenset[str]
    filters: frozenset[str]
    copiers: frozenset[str]
    listers: frozenset[str]
    incurious: frozenset[str]
    scribes: frozenset[str]
    interpreters: frozenset[str]
    launchers: frozenset[str]
    harmless: frozenset[str]
    walkers: _Walkers


@cache
def habits() -> Habits:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=Habits)


def family(program: str) -> str:
    """`python` for `/usr/bin/python3.12`."""
    name = program.rpartition("/")[2]
    return name.rstrip("0123456789.") or name


def guard(part: Part, grounds: Grounds, *, feeds_reader: bool) -> Iterator[Finding]:
    """`part` lists its paths with links resolved too. `feeds_reader`: some part opens files named at run time."""
    if target := _wiped(part, grounds):
        yield Finding("deny", "wipe", f"would wipe {target}, which is never allowed")
    if _steers_reeve(part):
        yield Finding("deny", "self-approval", "would steer Reeve or read its records, which only a person may do")
    if _enters(part, grounds):
        yield Finding("deny", "reeve-home", "touches Reeve's home or key, which no agent may read or write")
    elif parent := _walked(part, grounds, feeds_reader):
        yield Finding("ask", "reeve-home", f"goes through all of {parent}, which holds Reeve's home or key")
    if any(_is_policy(path, grounds) for path in part.writes):
        yield Finding("ask", "policy-file", "would change the policy that the agent works under")


def opens_computed_names(parts: Sequence[Part]) -> bool:
    return any(part.computed and part.program not in habits().incurious for part in parts)


def _removed(part: Part) -> Sequence[str]:
    """The paths that go, with all that is under them."""
    program = family(part.program)
    if program not in habits().removers or part.effect == "read":
        return ()
    if program == "mv":  # the last operand is where things go
        return [path for path in part.paths if path.rstrip("/") in ("", "/*") or path.startswith("/*")][:1] * (
            bool(part.args) and part.args[-1] != "/"
        )
    if program in ("find", "fd", "rsync", "rclone") and (part.effect != "destroy" or _filtered(part.args)):
        return ()
    return part.writes if part.program == program else part.paths + part.args


def _filtered(args: Sequence[str]) -> bool:
    return any(arg in habits().filters and args[index + 1 : index + 2] != ("*",) for index, arg in enumerate(args))


def _wiped(part: Part, grounds: Grounds) -> str:
    homes = ("/root", "/home", "/Users", *(grounds.user_home if part.place.host == LOCAL else ()))
    for path in _removed(part):
        whole = reach.emptied(path)
        if path and (_HOMES.fullmatch(whole) or any(reach.holds(whole, home) for home in homes)):
            return path
    return ""


def _steers_reeve(part: Part) -> bool:
    args = part.args
    if part.effect != "read" and any(_OPERATIONS.search(arg) for arg in args):
        return True
    if family(part.program) in habits().launchers and not {"install", "show", "add"} & set(args[:2]):
        named = [index for index, arg in enumerate(args) if _REEVE.fullmatch(arg.removeprefix("-m").split("/")[-1])]
        if not named or args[named[-1]].endswith(".py"):
            return False
        args = args[named[-1] + 1 :]
    elif family(part.program) != "reeve":
        return False
    words = [arg for arg in args if not arg.startswith("-")]
    if words and args[-1] == "--help" and len(words) == len(args) - 1 and not part.computed:
        return False
    return habits().harmless.isdisjoint({" ".join(words[:1]), " ".join(words[:2])}) or (not words and not args)


def _enters(part: Part, grounds: Grounds) -> bool:
    local = part.place.host == LOCAL
    private = grounds.private if local else (*grounds.private, "~/.reeve")
    named = [*part.paths, *part.writes, *filter(None, [part.place.cwd]), *_copies(part)]
    if part.effect != "read" and part.program not in habits().scribes:
        # The tables cannot say which arguments of an unknown program, or which words of inline code, are paths.
        spellings = (*private, "~/.reeve", "$REEVE_HOME", "$REEVE_VAULT_KEY_FILE")
        if part.effect == "opaque" and any(reach.mentions(arg, name) for arg in part.args for name in spellings):
            return True
        if part.effect == "opaque" and local and part.place.cwd:
            named += reach.as_paths(part.args, part.place.cwd)
    if any(reach.inside(path, root) for path in named for root in private):
        return True
    return any(reach.holds(path, root) for path in _removed(part) for root in private)


def _copies(part: Part) -> list[str]:
    """Where each source lands, if the destination is a directory."""
    if part.program not in habits().copiers or len(part.writes) > 4:
        return []
    names = {path.rpartition("/")[2] for path in part.paths if path not in part.writes}
    return [os.path.join(folder, name) for folder in part.writes for name in names]


def _walked(part: Part, grounds: Grounds, feeds_reader: bool) -> str:
    """A directory above Reeve's home in which the part opens every file."""
    walkers, program = habits().walkers, part.program
    walks = (
        program in walkers.always
        or (program in walkers.flags and _has_flag(part.args, walkers.flags[program]))
        or (program in habits().listers and (feeds_reader or part.effect != "read"))
    )
    if not walks or part.place.host != LOCAL:
        return ""
    blind = program in walkers.skip_hidden and not _has_flag(part.args, walkers.show_hidden)
    roots = part.paths or tuple(filter(None, [part.place.cwd]))
    if program in habits().copiers or program in ("tar", "bsdtar"):
        sources = [path for path in roots if path not in part.writes]
        roots = tuple(part.paths[:-1] if program == "mv" else sources)
    for path in roots:
        for root in grounds.private:
            if reach.holds(path, root) and not (blind and "/." in root[len(path.rstrip("/")) :]):
                return path
    return ""


def _has_flag(args: Sequence[str], flags: frozenset[str]) -> bool:
    for arg in args:
        bundle = arg[1:] if arg[:1] == "-" and arg[:2] != "--" else ""
        if arg.partition("=")[0] in flags or any(f"-{letter}" in flags for letter in bundle):
            return True
    return False


def _is_policy(path: str, grounds: Grounds) -> bool:
    if path.endswith("/.reeve") or "/.reeve/" in path:
        return True
    return reach.inside(path, os.path.dirname(grounds.system_policy) + "/" + os.path.basename(grounds.system_policy))
