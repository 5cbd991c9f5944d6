"""Every operation, in the order in which each surface lists them."""

from importlib.metadata import version

from msgspec import Struct

from reeve.control.operation import CONTRACT, Arguments, Authority, Kind, Operation, Request, operation
from reeve.control.operations import interactions, node, rulebooks, threads, turns
from reeve.control.principals import Surface
from reeve.core.errors import ReeveError
from reeve.core.text import shorten
from reeve.core.tomlfile import nearest


class Capabilities(Struct, frozen=True, kw_only=True):
    version: str
    contract: str
    principal: str
    grants: list[str]
    operations: list[str]  # those that the grants allow
    kinds: list[Kind]


@operation("Describe this Reeve", "capabilities.read", "node")
async def capabilities(request: Request, arguments: Arguments) -> Capabilities:
    """Its version, who the caller is, and the operations that the caller may use."""
    principal = request.principal
    return Capabilities(
        version=version("reeve-agent"),
        contract=CONTRACT,
        principal=principal.name,
        grants=sorted(principal.grants),
        operations=[it.name for it in operations(principal.surface) if it.grant in principal.grants],
        kinds=object_kinds(principal.surface),
    )


_MODULES = (node, turns, threads, interactions, rulebooks)
_TABLE = {
    it.name: it
    for it in (capabilities, *(defined for module in _MODULES for defined in vars(module).values()))
    if isinstance(it, Operation)
}


def operations(surface: Surface | None = None, authority: Authority | None = None) -> list[Operation]:
    return [it for it in _TABLE.values() if surface in (None, *it.surfaces) and authority in (None, it.authority)]


def object_kinds(surface: Surface) -> list[Kind]:
    return list(dict.fromkeys(it.kind for it in operations(surface)))


def lookup(name: str, surface: Surface) -> Operation:
    if name in _TABLE and surface in _TABLE[name].surfaces:
        return _TABLE[name]
    name = shorten(name, 80)
    raise ReeveError(
        "not_found", f"There is no operation {name!r}. {nearest(name, (it.name for it in operations(surface)))}"
    )
