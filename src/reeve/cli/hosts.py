"""`reeve hosts`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct, structs

from reeve.cli.opening import with_node
from reeve.cli.output import FAILED, emit, json_option, say, table, warn
from reeve.core.config import HostEntry, load_config
from reeve.core.errors import ConfigError, ErrorKind, ReeveError
from reeve.core.home import Home
from reeve.core.ids import new_id
from reeve.core.text import shorten
from reeve.core.tomlfile import nearest

if TYPE_CHECKING:
    from reeve.hosts.hosts import Hosts
    from reeve.hosts.inventory.importing import Format
    from reeve.runtime.node import Node

CHECKS_AT_ONCE = 32
_NONE_LISTED = "No hosts are listed. `reeve hosts import` takes them from your SSH config or an Ansible inventory."


class Check(Struct, frozen=True):
    name: str
    ok: bool
    detail: str
    kind: ErrorKind | None = None


@click.group()
def hosts() -> None:
    """The SSH hosts and groups that config.toml lists."""


@hosts.command("list")
@click.argument("names", nargs=-1, metavar="[HOST|GROUP]...")
@json_option
def list_hosts(names: tuple[str, ...], as_json: bool) -> None:
    """Each host with its destination and groups."""
    chosen = _chosen(names)
    if as_json:
        emit({"hosts": [{"name": name, "ssh": it.ssh, "groups": it.groups} for name, it in chosen.items()]})
    elif chosen:
        _show(chosen)
    else:
        say(_NONE_LISTED)


@hosts.command("import")
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option("--format", "kind", type=click.Choice(["ssh", "ini", "yaml"]), help="If the guess is wrong.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Put every imported host in this group too.")
@click.option("--replace", is_flag=True, help="Overwrite hosts that the config already lists, and their passwords.")
@click.option("--dry-run", is_flag=True, help="Show what would be imported, and change nothing.")
@json_option
def import_hosts(
    file: Path | None, kind: "Format | None", groups: tuple[str, ...], replace: bool, dry_run: bool, as_json: bool
) -> None:
    """Add the hosts of an SSH config (by default ~/.ssh/config) or of an Ansible inventory.

    An inventory's passwords go into the vault, never into config.toml.
    """
    from reeve.hosts.inventory.importing import merge, read_hosts
    from reeve.hosts.inventory.ssh_config import user_config

    path = Path(os.path.abspath(file or user_config()))
    found = read_hosts(path, kind if file else "ssh")
    result = merge(load_config(Home().config).hosts, found, groups, replace=replace)
    if not (found.hosts or result.notes):
        result.notes.append(f"{path} names no host. Check that it is the right file, and its --format.")
    changed = result.added | result.replaced
    taken = changed | {name: found.hosts[name] for name in result.unchanged if replace}
    wanted = (name for it in taken.values() for name in (it.password_secret, it.become_password_secret))
    passwords = {name: found.passwords[name] for name in wanted if name and name in found.passwords}
    if (changed or passwords) and not dry_run:
        unstored = with_node(lambda node: _store(node, changed, passwords))
        result.notes += unstored.values()
        passwords = {name: value for name, value in passwords.items() if name not in unstored}
    if as_json:
        report = {"added": [*result.added], "replaced": [*result.replaced], "unchanged": result.unchanged}
        listing = [{"name": name, **_written(entry)} for name, entry in changed.items()]
        emit({**report, "hosts": listing, "secrets": [*passwords], "notes": result.notes, "dry_run": dry_run})
        return
    if changed:
        _show(changed)
    for note in result.notes:
        warn(note, fg="yellow")
    say(
        f"{'Would be added' if dry_run else 'Added'}: {len(result.added)}. Replaced: {len(result.replaced)}. "
        f"Already listed: {len(result.unchanged)}. Passwords for the vault: {len(passwords)}."
    )


@hosts.command()
@click.argument("names", nargs=-1, metavar="[HOST|GROUP]...")
@click.option("--become", is_flag=True, help="Check sudo as well.")
@json_option
def check(names: tuple[str, ...], become: bool, as_json: bool) -> int:
    """Log in to each host and run a command there, as an agent's call would."""
    chosen = list(_chosen(names))
    checks = with_node(lambda node: _check_all(node, chosen, become)) if chosen else []
    healthy = all(it.ok for it in checks)
    if as_json:
        emit({"ok": healthy, "hosts": checks})
    elif checks:
        table(("HOST", "STATUS", "DETAIL"), [(it.name, "ok" if it.ok else "FAIL", it.detail) for it in checks])
    else:
        say(_NONE_LISTED)
    return 0 if healthy else FAILED


def _chosen(names: tuple[str, ...]) -> dict[str, HostEntry]:
    listed = load_config(Home().config).hosts
    known = dict.fromkeys([*listed, *(group for entry in listed.values() for group in entry.groups)])
    for name in names:
        if name not in known:
            raise ReeveError("not_found", f"config.toml has no host or group `{name}`. {nearest(name, known)}")
    return {name: it for name, it in listed.items() if not names or not {name, *it.groups}.isdisjoint(names)}


def _show(entries: Mapping[str, HostEntry]) -> None:
    table(("HOST", "SSH", "GROUPS"), [(name, it.ssh, ",".join(it.groups)) for name, it in entries.items()])


def _written(entry: HostEntry) -> dict[str, Any]:
    """The keys that differ from their defaults."""
    values = {it.name: getattr(entry, it.name) for it in structs.fields(entry) if getattr(entry, it.name) != it.default}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


async def _store(node: "Node", entries: Mapping[str, HostEntry], passwords: Mapping[str, str]) -> dict[str, str]:
    """Gives a note for each password that the vault would not take."""
    import tomlkit

    from reeve.cli.config_file import edit_config
    from reeve.runtime import upkeep

    def add(document: tomlkit.TOMLDocument) -> None:
        document.setdefault("hosts", tomlkit.table(is_super_table=True)).update(
            {name: _written(entry) for name, entry in entries.items()}
        )

    node.store.require_person()
    edit_config("the hosts", add)
    unstored = {}
    for name, password in passwords.items():
        try:
            await upkeep.set_secret(node.store, name, password)
        except ConfigError as error:
            unstored[name] = f"The password `{name}` is not in the vault. {error.message}"
    return unstored


async def _check_all(node: "Node", names: list[str], become: bool) -> list[Check]:
    import asyncio

    store, turns = node.store, asyncio.Semaphore(CHECKS_AT_ONCE)
    store.require_person()
    reach = store.hosts(os.getcwd(), store.fresh_environment())

    async def check_one(name: str) -> Check:
        async with turns:
            try:
                found = [await _probe(reach, name, become=root) for root in ((False, True) if become else (False,))]
            except ReeveError as error:
                return Check(name, False, error.message, error.kind)
            return Check(name, True, "; with sudo, ".join(found))

    try:
        return await asyncio.gather(*map(check_one, names))
    finally:
        await reach.close()


async def _probe(reach: "Hosts", name: str, *, become: bool) -> str:
    from reeve.hosts.host import Command

    host, script = reach.get(name, become=become), 'echo "$(id -un) on $(uname -snr)"'
    outcome = await host.run(Command(script=script, cwd=None, timeout_s=20), await host.prepare(new_id("call")))
    if outcome.release:
        outcome.release()
    if outcome.ending != "exited" or outcome.code:
        raise ReeveError("unavailable", f"A command could not run on {name}: {outcome.fault or outcome.ending}.")
    return shorten(outcome.stdout.head.decode(errors="replace"), 200)
