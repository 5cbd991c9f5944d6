"""`reeve rulebooks`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from reeve.cli.opening import with_node
from reeve.cli.output import emit, json_option, moment, say, table, warn
from reeve.core.errors import ConfigError
from reeve.core.text import shorten
from reeve.rulebooks.documents import Loaded, load, parse, read_document, render
from reeve.rulebooks.rulebook import Applied, Entry, Heading, Version
from reeve.rulebooks.selection import includes
from reeve.runtime.node import Node

_STDIN = "standard input"
_if_version = click.option(
    "--if-version", type=click.IntRange(min=0), metavar="N", help="Only if N is the current version; 0 means none."
)


@click.group()
def rulebooks() -> None:
    """Keep procedures that agents read, with rules that Warden enforces."""


@rulebooks.command("list")
@click.option("--profile", metavar="NAME", help="Only those that this profile includes.")
@click.option("--tag", metavar="NAME", help="Only those with this tag.")
@json_option
def list_rulebooks(profile: str | None, tag: str | None, as_json: bool) -> None:
    """The current rulebooks."""

    async def work(node: Node) -> list[Entry]:
        chosen = node.store.config().profile(profile) if profile else None
        return [entry for entry in await node.backend.rulebooks.list() if not chosen or includes(chosen, entry)]

    rows = [(entry, entry.heading or _unreadable(entry)) for entry in with_node(work)]
    rows = [row for row in rows if tag is None or tag.casefold() in map(str.casefold, row[1].tags)]
    if as_json:
        emit({"rulebooks": [_flat(entry, it) | {"readable": entry.heading is not None} for entry, it in rows]})
    elif rows:
        table(
            ("URI", "VERSION", "RULES", "TAGS", "DESCRIPTION"),
            [
                (it.uri, at.version, len(it.rules), ",".join(it.tags) or "-", shorten(it.description, 70))
                for at, it in rows
            ],
        )
    else:
        say("No rulebook matches." if profile or tag else "There are no rulebooks. `reeve rulebooks apply` adds one.")


@rulebooks.command()
@click.argument("uri")
@click.option("--version", type=click.IntRange(min=1), metavar="N", help="An earlier version.")
@json_option
def get(uri: str, version: int | None, as_json: bool) -> None:
    """Print a rulebook, in the form that `apply` reads."""
    edition = with_node(lambda node: node.backend.rulebooks.get(uri, version))
    if as_json:
        emit(_flat(edition, edition.rulebook))
    elif sys.stdout.isatty():
        say(render(edition.rulebook).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(render(edition.rulebook).encode())


@rulebooks.command()
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@_if_version
@json_option
def apply(paths: tuple[str, ...], if_version: int | None, as_json: bool) -> None:
    """Create or update rulebooks. Nothing is stored unless every file is well formed.

    FILE is Markdown with front matter, `-` for standard input, a folder with a SKILL.md, or a folder of those.
    """
    found = _load(paths)
    if if_version is not None and len(found) > 1:
        raise ConfigError("--if-version goes with one rulebook. Apply them one at a time.")
    for notice in (notice for loaded in found for notice in loaded.notices):
        warn(notice, fg="yellow")

    async def work(node: Node) -> list[Applied]:
        results = []
        for loaded in found:
            results.append(done := await node.backend.rulebooks.apply(loaded.rulebook, if_version))
            if not as_json:
                say(f"{done.uri} is {'now' if done.changed else 'unchanged'} at version {done.version}.")
        return results

    results = with_node(work)
    if as_json:
        emit({"rulebooks": results})


@rulebooks.command()
@click.argument("uri")
@_if_version
@json_option
def delete(uri: str, if_version: int | None, as_json: bool) -> None:
    """Take a rulebook out of force, also for turns under way. Its history stays."""
    deletion = with_node(lambda node: node.backend.rulebooks.delete(uri, if_version))
    emit(deletion) if as_json else say(f"Deleted {uri}. Its last text is version {deletion.version - 1}.")


@rulebooks.command()
@click.argument("uri")
@json_option
def history(uri: str, as_json: bool) -> None:
    """Who changed a rulebook, and when. It may have been deleted."""
    versions = with_node(lambda node: node.backend.rulebooks.versions(uri))
    if as_json:
        emit({"versions": versions})
    else:
        rows = [(it.version, moment(it.at), it.by, "deleted" if it.deleted else "applied") for it in versions]
        table(("VERSION", "TIME", "BY", "CHANGE"), rows)


def _load(paths: Sequence[str]) -> list[Loaded]:
    found: dict[str, Loaded] = {}
    for path in paths:
        piped = [Loaded(_STDIN, parse(read_document(sys.stdin.buffer, _STDIN), _STDIN))] if path == "-" else []
        for loaded in piped or load(Path(path)):
            if (first := found.setdefault(loaded.rulebook.uri, loaded)).rulebook != loaded.rulebook:
                raise ConfigError(f"{first.source} and {loaded.source} are both {first.rulebook.uri}. Rename one.")
    return list(found.values())


def _unreadable(entry: Entry) -> Heading:
    return Heading(uri=entry.uri, description="(Unreadable, so it blocks calls. Apply it again, or delete it.)")


def _flat(version: Version, heading: Heading) -> dict[str, Any]:
    return asdict(heading) | {"version": version.version, "at": version.at, "by": version.by}
