"""Reading a file of any of the three kinds, and fitting what it lists into the config."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from reeve.core.actions import LOCAL
from reeve.core.config import HOST_NAME, HostEntry, host_faults
from reeve.core.errors import ConfigError, ReeveError
from reeve.hosts.inventory import ansible
from reeve.hosts.inventory.ansible_ini import read_ini
from reeve.hosts.inventory.ansible_yaml import read_yaml
from reeve.hosts.inventory.found import MAX_HOSTS, Found, lines_of
from reeve.hosts.inventory.ssh_config import read_ssh_config

Format = Literal["ssh", "ini", "yaml"]
_BY_SUFFIX: dict[str, Format] = {".ini": "ini", ".yml": "yaml", ".yaml": "yaml", ".json": "yaml"}
_SSH_LINE = re.compile(r"(?i)(host|match|include)(\s*=\s*|\s+)[^\s=]+(\s|$)")
_YAML_LINE = re.compile(r"---|%YAML|\{|[^\s\[]*[^\s:]:(\s|$)")


class Merge(Struct):
    added: dict[str, HostEntry] = {}
    replaced: dict[str, HostEntry] = {}
    unchanged: list[str] = []
    notes: list[str] = []


def read_hosts(path: Path, kind: Format | None = None) -> Found:
    if not path.is_file():
        if path.exists():
            raise ConfigError(f"{path} is not a file. Name each inventory in turn.")
        raise ReeveError("not_found", f"{path} does not exist. Name an SSH config or an Ansible inventory.")
    lines = lines_of(path)
    if lines[0].startswith(("#!", "$ANSIBLE_VAULT")):
        raise ConfigError(
            f"{path} is a script or is encrypted. Write it out with `ansible-inventory -i FILE --list --yaml` first."
        )
    kind = kind or _BY_SUFFIX.get(path.suffix.lower()) or _guess(lines)
    found = (
        read_ssh_config(path) if kind == "ssh" else ansible.entries((read_ini if kind == "ini" else read_yaml)(path))
    )
    if len(found.hosts) > MAX_HOSTS:
        raise ConfigError(f"{path} lists more than {MAX_HOSTS:,} hosts. Split it.")
    return found


def _guess(lines: list[str]) -> Format:
    lines = [line for line in map(str.strip, lines) if line and line[0] not in "#;"]
    if lines and _YAML_LINE.match(lines[0]):
        return "yaml"
    return "ssh" if any(map(_SSH_LINE.match, lines)) and not any(line[0] == "[" for line in lines) else "ini"


def merge(listed: Mapping[str, HostEntry], found: Found, groups: tuple[str, ...], *, replace: bool) -> Merge:
    """`groups` are given to every host. What the config could not hold is left out, with a note."""
    result = Merge(notes=list(found.notes))
    old_groups = {group for entry in listed.values() for group in entry.groups}
    dropped: dict[str, None] = {}

    def fits(group: str) -> bool:
        taken = group in listed or group in found.hosts or group.lower() == LOCAL
        if taken or not re.fullmatch(HOST_NAME, group):
            dropped[group] = None
        return group not in dropped

    for name, written in found.hosts.items():
        entry = structs.replace(written, groups=tuple(filter(fits, dict.fromkeys(written.groups + groups))))
        if name in old_groups:
            result.notes.append(f"{name} is left out: the config has a group of that name.")
        elif problem := next(host_faults({name: entry}), None):
            result.notes.append(f"{name} is left out: {problem}")
        elif name not in listed:
            result.added[name] = entry
        elif listed[name] == entry:
            result.unchanged.append(name)
        elif replace:
            result.replaced[name] = entry
        else:
            result.notes.append(f"{name} is left as the config has it, which differs. `--replace` takes the new one.")
    result.notes += [f"The group `{it}` is left out: a host has that name, or it cannot be a name." for it in dropped]
    return result
