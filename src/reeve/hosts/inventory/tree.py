"""An Ansible inventory as both of its formats describe it: groups of hosts and of groups, each with variables."""

import itertools
import re
import string
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from msgspec import Struct

from reeve.hosts.inventory.found import MAX_DEPTH, MAX_HOSTS, fault

Variables = dict[str, str | None]  # None: encrypted with Ansible Vault
IMPLICIT = ("all", "ungrouped")
MAX_MEMBERSHIPS = 50 * MAX_HOSTS
_RANGE = re.compile(r"\[([^\[\]]*)\]")
_WITH_PORT = re.compile(r"((?:[^:\[\]]|\[[^\[\]]*\])+):(\d+)")
_BRACKETED_IPV6 = re.compile(r"\[((?:[0-9a-fA-F]*:){2}[0-9a-fA-F:.]*)\](?::(\d+))?")


class Group(Struct):
    parents: dict[str, int] = {}  # each with the line that says so
    variables: Variables = {}


class Member(Struct):
    groups: dict[str, None] = {}
    variables: Variables = {}


class Tree:
    def __init__(self, path: Path) -> None:
        self.path, self.groups, self.hosts = path, {name: Group() for name in IMPLICIT}, dict[str, Member]()
        self._memberships = 0

    def group(self, name: str) -> Group:
        return self.groups.setdefault(name, Group())

    def add_hosts(self, pattern: str, group: str, variables: Variables, line: int) -> None:
        try:
            names, port = expand(pattern)
        except ValueError as error:
            raise fault(self.path, line, str(error)) from None
        for name in names:
            member = self.hosts.setdefault(name, Member())
            member.groups[group] = None
            member.variables |= ({"ansible_port": port} if port else {}) | variables
        self._memberships += len(names) * (1 + len(variables) // 10)
        if len(self.hosts) > MAX_HOSTS or self._memberships > MAX_MEMBERSHIPS:
            raise fault(self.path, line, f"there are over {MAX_HOSTS:,} hosts, or too many mentions of them. Split it.")

    def depths(self) -> dict[str, int]:
        """How far each group is below `all`. The variables of a deeper one win."""
        try:
            order = list(TopologicalSorter({name: it.parents for name, it in self.groups.items()}).static_order())
        except CycleError as error:
            parent, child = error.args[1][:2]
            raise fault(self.path, self.groups[child].parents[parent], f"`{child}` is a child of itself.") from None
        depths: dict[str, int] = {}
        for name in order:
            parents = self.groups[name].parents
            depths[name] = max((depths[parent] + 1 for parent in parents), default=int(name != "all"))
            if depths[name] > MAX_DEPTH:
                raise fault(self.path, max(parents.values()), f"groups are nested more than {MAX_DEPTH} deep.")
        return depths

    def groups_of(self, host: str) -> list[str]:
        """Its own first, and then their parents."""
        found = [name for name in self.hosts[host].groups if name not in IMPLICIT] or ["ungrouped"]
        seen = {*found, "all"}
        for name in found:
            found += (new := [parent for parent in self.groups[name].parents if parent not in seen])
            seen.update(new)
        return [*found, "all"]


def expand(pattern: str) -> tuple[list[str], str | None]:
    """The hosts that `web[01:20].example.com:2222` stands for, and their port."""
    address = _BRACKETED_IPV6.fullmatch(pattern)
    if address and ("::" in address[1] or address[1].count(":") > 2):
        return [address[1]], address[2]
    pattern, port = match.groups() if (match := _WITH_PORT.fullmatch(pattern)) else (pattern, None)
    pieces = _RANGE.split(pattern)
    if len(pattern) > 1000 or any("[" in text or "]" in text for text in pieces[::2]):
        raise ValueError("a host's range is not closed, or its name is far too long. Write it as `web[01:20]`.")
    choices, count = [], 1
    for index, piece in enumerate(pieces):
        choices.append(_range(piece) if index % 2 else [piece])
        if (count := count * len(choices[-1])) > MAX_HOSTS:
            raise ValueError(f"the ranges stand for more than {MAX_HOSTS:,} hosts.")
    return ["".join(parts) for parts in itertools.product(*choices)], port


def _range(text: str) -> list[str]:
    if match := re.fullmatch(r"([0-9]{0,9}):([0-9]{1,9})(?::([1-9][0-9]{0,8}))?", text):
        first, last, step = match[1] or "0", match[2], int(match[3] or 1)
        width = len(first) if first.startswith("0") and len(first) > 1 else 0
        if width and len(last) != width:
            raise ValueError("a range with leading zeros needs ends of the same length, as in `[01:20]`.")
        values = [str(n).zfill(width) for n in range(int(first), int(last) + 1, step)[: MAX_HOSTS + 1]]
    elif match := re.fullmatch(r"([a-zA-Z]):([a-zA-Z])(?::([1-9][0-9]?))?", text):
        letters = string.ascii_letters
        values = list(letters[letters.index(match[1]) : letters.index(match[2]) + 1 : int(match[3] or 1)])
    else:
        raise ValueError("a range is `[first:last]` or `[first:last:step]`, in numbers or single letters.")
    if not values:
        raise ValueError("a range ends before it begins.")
    return values
