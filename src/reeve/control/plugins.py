"""The operations that a plugin asks for while it works."""

from collections.abc import Sequence
from contextlib import aclosing

from msgspec import Struct

from reeve.control.control import Control
from reeve.control.principals import Principal
from reeve.runtime.dispatch import Dispatcher
from reeve.runtime.node import Node


async def operate(
    node: Node, dispatcher: Dispatcher, plugin: str, grants: Sequence[str], operation: str, arguments: object
) -> Struct:
    async with aclosing(Control(node, dispatcher)) as control:
        return await control.call(Principal(f"plugin:{plugin}", "plugin", frozenset(grants)), operation, arguments)
