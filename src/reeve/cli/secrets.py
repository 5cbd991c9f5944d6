"""`reeve secrets`."""

import sys

import click

from reeve.cli.opening import with_node
from reeve.cli.output import emit, json_option, moment, say, table
from reeve.core.errors import ConfigError
from reeve.core.text import visible
from reeve.runtime import upkeep
from reeve.runtime.node import Node


@click.group()
def secrets() -> None:
    """Keep values in the encrypted vault. A known secret is hidden wherever it appears."""


@secrets.command("set")
@click.argument("name")
@json_option
def set_secret(name: str, as_json: bool) -> None:
    """Store a value, read from standard input without its last line ending."""
    value = click.prompt("Value", hide_input=True, err=True) if sys.stdin.isatty() else _piped_value()
    placeholder = with_node(lambda node: upkeep.set_secret(node.store, name, value))
    if as_json:
        emit({"name": name, "placeholder": placeholder})
    else:
        say(f"{name} is {placeholder}. `reeve run --secret {name}` lets an agent use it.")


@secrets.command("list")
@json_option
def list_secrets(as_json: bool) -> None:
    """The names and placeholders in the vault, never the values."""

    async def work(node: Node) -> list[tuple[str | None, str, str | None]]:
        named = node.store.vault.names()
        found = set(node.store.vault.placeholders()) - {placeholder for _, placeholder, _ in named}
        return [*named, *((None, placeholder, None) for placeholder in sorted(found))]

    rows = with_node(work)
    if as_json:
        emit({"secrets": [dict(zip(("name", "placeholder", "set_at"), row, strict=True)) for row in rows]})
    elif rows:
        table(
            ("NAME", "PLACEHOLDER", "SET"),
            [(name or "(detected)", it, moment(at) if at else "-") for name, it, at in rows],
        )
    else:
        say("The vault is empty.")


@secrets.command()
@click.argument("reference", metavar="NAME|PLACEHOLDER")
@json_option
def reveal(reference: str, as_json: bool) -> None:
    """Print the original value. This goes on record."""
    value = with_node(lambda node: upkeep.reveal_secret(node.store, reference))
    if as_json:
        emit({"value": value})
    else:
        click.echo((visible(value) if sys.stdout.isatty() else value).encode(errors="surrogateescape"))


@secrets.command()
@click.argument("reference", metavar="NAME|PLACEHOLDER")
@json_option
def remove(reference: str, as_json: bool) -> None:
    """Forget a secret. Its placeholder stops working in every thread."""
    with_node(lambda node: upkeep.remove_secret(node.store, reference))
    emit({"removed": reference}) if as_json else say(f"Removed {reference}.")


def _piped_value() -> str:
    try:
        text = sys.stdin.buffer.read(4 * upkeep.SECRET_CHARS.stop).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ConfigError("The value is not UTF-8 text. Pipe binary data through base64 first.") from None
    return text.removesuffix("\n").removesuffix("\r") if text.endswith("\n") else text
