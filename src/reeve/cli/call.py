"""`reeve call`."""

import sys
from contextlib import aclosing

import click
import msgspec

from reeve.cli.opening import with_node
from reeve.cli.output import emit, table
from reeve.control.control import Control
from reeve.control.operation import MAX_REQUEST_BYTES
from reeve.control.principals import Principal
from reeve.control.table import operations
from reeve.core.errors import ConfigError
from reeve.runtime.dispatch import Detached
from reeve.runtime.node import Node


@click.command()
@click.argument("operation", required=False)
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--json", "as_json", is_flag=True, hidden=True)
def call(operation: str | None, arguments: str, as_json: bool) -> None:
    """Call an operation and print its result as JSON, or with none, list them.

    JSON is an object, or `-` for standard input. A turn that it starts goes on in the background.
    """
    if operation is None:
        if as_json:
            emit({"operations": [it.name for it in operations("cli")]})
        else:
            table(("OPERATION", "GRANT", "DOES"), [(it.name, it.grant, it.title) for it in operations("cli")])
        return
    data = sys.stdin.buffer.read(MAX_REQUEST_BYTES + 1) if arguments == "-" else arguments.encode()
    if len(data) > MAX_REQUEST_BYTES:
        raise ConfigError(f"The arguments are over {MAX_REQUEST_BYTES >> 20} MiB.")
    try:
        parsed = msgspec.json.decode(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"The arguments are not JSON in UTF-8: {error}. Write them like '{{\"limit\": 5}}'."
        ) from None

    async def work(node: Node) -> None:
        async with aclosing(Control(node, Detached(node))) as control:
            emit(await control.call(Principal(node.store.user, "cli"), operation, parsed))

    with_node(work)
