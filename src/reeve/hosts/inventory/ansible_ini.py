"""Ansible's INI inventories."""

import re
import shlex
from pathlib import Path

from reeve.hosts.inventory.found import fault, lines_of
from reeve.hosts.inventory.tree import IMPLICIT, Tree, Variables

MAX_LINE = 20_000
_SECTION = re.compile(r"\[([^:\]\s]+)(?::([A-Za-z_]\w*))?\]\s*(?:[#;].*)?")
_CHILD = re.compile(r"([^:\]\s=]+)\s*(?:[#;].*)?")
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)*)\1\s*(?:#.*)?|([0-9]+)\s+#.*""")


def read_ini(path: Path) -> Tree:
    tree, group, kind = Tree(path), "ungrouped", "hosts"
    defined, mentioned = set(IMPLICIT), dict[str, int]()
    for number, line in enumerate(map(str.strip, lines_of(path)), 1):
        if not line or line[0] in "#;":
            continue
        if len(line) > MAX_LINE:
            raise fault(path, number, f"the line has more than {MAX_LINE:,} characters.")
        if section := _SECTION.fullmatch(line):
            group, kind = section[1], section[2] or "hosts"
            if kind not in ("hosts", "vars", "children"):
                raise fault(path, number, f"`:{kind}` is no kind of section. Use `:vars` or `:children`.")
            tree.group(group)
            mentioned.setdefault(group, number) if kind == "vars" else defined.add(group)
        elif line[0] == "[" and (":" not in line.partition("]")[0] or line.endswith((":vars", ":children"))):
            raise fault(path, number, "a section is `[name]`, `[name:vars]` or `[name:children]`, with no spaces.")
        elif kind == "vars":
            tree.group(group).variables |= _group_variable(line, path, number)
        elif kind == "hosts":
            _add_host(tree, group, line, number)
        elif child := _CHILD.fullmatch(line):
            tree.group(child[1]).parents[group] = number
            mentioned.setdefault(child[1], number)
        else:
            raise fault(path, number, f"each line of `[{group}:children]` is the name of one group.")
    for name, number in mentioned.items():
        if name not in defined:
            raise fault(path, number, f"there is no group `{name}`. Add a `[{name}]` section, or correct the name.")
    return tree


def _group_variable(line: str, path: Path, number: int) -> Variables:
    name, equals, value = map(str.strip, line.partition("="))
    if not (name and equals):
        raise fault(path, number, "each line of a `:vars` section is `name=value`.")
    literal = _QUOTED.fullmatch(value)
    return {name: literal[3] or literal[2] if literal else value}


def _add_host(tree: Tree, group: str, line: str, number: int) -> None:
    try:
        pattern, *words = shlex.split(line, comments=True)
    except ValueError:
        raise fault(tree.path, number, "a quote is not closed.") from None
    if "=" in pattern or pattern.endswith(":") != pattern.endswith("::") or pattern == "---":
        raise fault(tree.path, number, "a host is expected. Variables go after its name, or in a `:vars` section.")
    variables: Variables = {}
    for position, word in enumerate(words, 2):
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise fault(tree.path, number, f"word {position} is not `name=value`. Quote a value that has spaces.")
        variables[name] = literal[2] if (literal := _QUOTED.fullmatch(value)) and literal[1] else value
    tree.add_hosts(pattern, group, variables, number)
