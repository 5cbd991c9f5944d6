"""From an Ansible inventory, and the `group_vars` and `host_vars` beside it, to entries for the config."""

import os
import re
import shlex
from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path

from reeve.core import tomlfile
from reeve.core.config import HostEntry
from reeve.hosts.inventory.ansible_yaml import read_variables
from reeve.hosts.inventory.found import Found
from reeve.hosts.inventory.tree import IMPLICIT, Tree, Variables

# Ansible's names for each setting. Where a host has several, the last one here wins.
_ADDRESS = ("ansible_host", "ansible_ssh_host")
_USER = ("ansible_user", "ansible_ssh_user")
_PORT = ("ansible_port", "ansible_ssh_port")
_KEY = ("ansible_private_key_file", "ansible_ssh_private_key_file")
_OPTIONS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_PASSWORDS = {
    "ssh": ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password"),
    "sudo": ("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass", "ansible_sudo_password"),
}
_OVER_SSH = ("ssh", "smart", "paramiko", "paramiko_ssh", "libssh")
_REFERENCE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_LONGEST_VALUE = 4096
_SUFFIXES = ("", ".yml", ".yaml", ".json")


class _Unusable(Exception):
    """Why a setting cannot be carried over."""


def entries(tree: Tree) -> Found:
    found, depths = Found(), tree.depths()
    group_files = _variable_files(tree.path.parent / "group_vars", tree.groups, found)
    host_files = _variable_files(tree.path.parent / "host_vars", tree.hosts, found)

    def precedence(group: str) -> tuple[int, int, str]:
        priority = tree.groups[group].variables.get("ansible_group_priority") or ""
        return depths[group], int(priority) if re.fullmatch(r"-?[0-9]{1,9}", priority) else 1, group

    for name, member in tree.hosts.items():
        groups = tree.groups_of(name)
        ranked = sorted(groups, key=precedence, reverse=True)
        variables = ChainMap[str, str | None](
            {"inventory_hostname": name, "inventory_hostname_short": name.partition(".")[0]},
            host_files.get(name, {}),
            member.variables,
            *(group_files[group] for group in ranked if group in group_files),
            *filter(None, (tree.groups[group].variables for group in ranked)),
        )
        try:
            own = tuple(group for group in groups if group not in IMPLICIT)
            found.hosts[name] = _entry(name, own, variables, tree.path.parent, found)
        except _Unusable as reason:
            found.notes.append(f"{name} is left out: {reason}.")
    return found


def _variable_files(folder: Path, names: Mapping[str, object], found: Found) -> dict[str, Variables]:
    variables: dict[str, Variables] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        name = path.name if path.name in names or path.suffix not in _SUFFIXES else path.stem
        for file in _files_in(path) if name in names else ():
            if tomlfile.read_text(file).startswith("$ANSIBLE_VAULT"):
                found.notes.append(f"{file} is encrypted, so its variables are not used.")
            else:
                variables.setdefault(name, {}).update(read_variables(file))
    return variables


def _files_in(path: Path) -> Iterator[Path]:
    inside = (it for it in sorted(path.rglob("*")) if it.suffix in _SUFFIXES and not it.name.startswith("."))
    return filter(Path.is_file, inside if path.is_dir() else [path])


def _entry(
    name: str, groups: tuple[str, ...], variables: Mapping[str, str | None], folder: Path, found: Found
) -> HostEntry:
    connection = _setting(variables, "ansible_connection").rpartition(".")[2] or "ssh"
    if connection not in _OVER_SSH:
        raise _Unusable(f"its connection is `{connection}`, not SSH")
    address, user = _setting(variables, *_ADDRESS) or name, _setting(variables, *_USER)
    options = []
    if port := _setting(variables, *_PORT):
        if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise _Unusable("its `ansible_port` is not a port number")
        options += ["-p", port]
    if key := _setting(variables, *_KEY):
        options += ["-i", key if key.startswith("~") else os.path.normpath(folder / key)]
    if user and not re.fullmatch(r"\w[\w.@+-]*", user, re.ASCII):  # such as DOMAIN\name
        options, user = [*options, "-l", user], ""
    for variable in _OPTIONS:
        options += _words(variables, variable)
    secrets = {kind: _seal(name, kind, variables, found) for kind in _PASSWORDS}
    return HostEntry(
        ssh=f"{user}@{address}" if user else address,
        ssh_options=tuple(options),
        groups=groups,
        password_secret=secrets["ssh"],
        become_password_secret=secrets["sudo"],
    )


def _words(variables: Mapping[str, str | None], name: str) -> list[str]:
    text = _setting(variables, name)
    if "sshpass" in text or re.search("|".join(_PASSWORDS["ssh"] + _PASSWORDS["sudo"]), variables.get(name) or ""):
        raise _Unusable(f"its `{name}` may hold a password, which does not belong in the config")
    try:
        return shlex.split(text)
    except ValueError:
        raise _Unusable(f"a quote in its `{name}` is not closed") from None


def _seal(host: str, kind: str, variables: Mapping[str, str | None], found: Found) -> str | None:
    """The name that the password has in the vault."""
    secret = f"{kind}/{host}"
    try:
        if not (password := _setting(variables, *_PASSWORDS[kind])):
            return None
        found.passwords[secret] = password
    except _Unusable as reason:
        found.notes.append(f"{host}: {reason}. Store the password with `reeve secrets set {secret}`.")
    return secret


def _setting(variables: Mapping[str, str | None], *names: str) -> str:
    """Its value, with plain `{{ name }}` references filled in. Empty if it is not set."""
    name = next((name for name in reversed(names) if name in variables), None)
    if name is None:
        return ""

    def value_of(key: str) -> str:
        if key not in variables:
            raise _Unusable(f"its `{name}` refers to `{key}`, which is not set here")
        if (value := variables[key]) is None:
            raise _Unusable(f"its `{name}` is encrypted with Ansible Vault")
        if len(value) > _LONGEST_VALUE:
            raise _Unusable(f"its `{name}` has more than {_LONGEST_VALUE:,} characters")
        return value

    text = value_of(name)
    for _ in range(8):
        if "{{" in text and len(text) <= _LONGEST_VALUE:
            text = _REFERENCE.sub(lambda match: value_of(match[1]), text)
    if "{{" in text or "{%" in text or len(text) > _LONGEST_VALUE:
        raise _Unusable(f"its `{name}` is a template that only Ansible can fill in")
    return text
