"""Which of a server's tools Reeve offers, and in what form."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from reeve.core.actions import Effect
from reeve.core.conversation import ToolSpec
from reeve.core.mcp_servers import SEPARATOR, TOOL_NAME, McpServer, McpTool
from reeve.core.text import clean, cut, visible
from reeve.core.tomlfile import nearest
from reeve.tools.upstream.schemas import Schema, Unusable, adapt

MAX_DESCRIPTION_CHARS = 8000
_ARGUMENT_NAME = r"[A-Za-z0-9_.-]{1,64}"


class _Annotations(Struct, rename="camel", omit_defaults=True):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class _Listed(Struct, rename="camel"):
    name: str
    title: str | None = None
    description: str | None = None
    input_schema: Any = None
    output_schema: dict[str, Any] | None = None
    annotations: _Annotations | None = None
    execution: dict[str, Any] | None = None


class Offer(Struct, frozen=True, kw_only=True):
    original: str
    spec: ToolSpec
    effect: Effect
    settings: McpTool
    aliases: dict[str, str]  # to the server's names, for the arguments whose names a model API would refuse


def offers(server: str, entry: McpServer, listed: Sequence[Any]) -> tuple[list[Offer], list[str]]:
    """The offers in the order of the server's names for them, and the warnings."""
    named = {it["name"]: it for it in listed if isinstance(it, dict) and isinstance(it.get("name"), str)}
    offered, faults = [], list(_strangers(entry, named))
    if len(named) < len(listed):
        faults.append("a tool is left out because it has no name of its own.")
    for name in sorted(named):
        settings = entry.tools.get(name, McpTool())
        if not settings.hide and (entry.only is None or name in entry.only):
            try:
                offered.append(_offer(server, entry, settings, named[name]))
            except Unusable as reason:
                faults.append(f"`{name}` is left out because {reason}.")
    return offered, [visible(f"MCP server `{server}`: {fault}") for fault in faults]


def tool_name(server: str, original: str) -> str:
    """It depends on these two alone, so no tool's name changes when another comes or goes."""
    plain = f"{server}{SEPARATOR}{original}"
    if re.fullmatch(TOOL_NAME, plain) and plain.index(SEPARATOR) == len(server):
        return plain
    return _respelled(f"{server[:24]}{SEPARATOR}{original}", (server, original))


def _respelled(text: str, identity: object) -> str:
    mark = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', text[:55])}_{mark}"


def _strangers(entry: McpServer, names: dict[str, Any]) -> Iterator[str]:
    for name in dict.fromkeys([*entry.tools, *(entry.only or ())]):
        if name not in names:
            yield f"its settings name `{name}`, but it has no such tool. {nearest(name, names)}"


def _offer(server: str, entry: McpServer, settings: McpTool, sent: Any) -> Offer:
    try:
        tool = msgspec.convert(sent, _Listed)
    except msgspec.ValidationError as error:
        raise Unusable(f"its definition is not valid MCP ({error})") from None
    if (tool.execution or {}).get("taskSupport") == "required":
        raise Unusable("it runs only as an MCP task")
    schema, aliases = _with_plain_names(adapt(tool.input_schema, settings.pin))
    description = cut(clean(tool.description or tool.title or tool.name), MAX_DESCRIPTION_CHARS)
    spec = ToolSpec(settings.rename or tool_name(server, tool.name), description, schema, _listing(tool, settings))
    effect = _effect(tool.annotations) if entry.trust_annotations and tool.annotations else "opaque"
    return Offer(original=tool.name, spec=spec, effect=effect, settings=settings, aliases=aliases)


def _with_plain_names(schema: Schema) -> tuple[Schema, dict[str, str]]:
    plain = {name: _respelled(name, name) for name in schema["properties"] if not re.fullmatch(_ARGUMENT_NAME, name)}
    schema["properties"] = {plain.get(name, name): it for name, it in schema["properties"].items()}
    if "required" in schema:
        schema["required"] = [plain.get(name, name) for name in schema["required"]]
    return schema, {alias: name for name, alias in plain.items()}


def _listing(tool: _Listed, settings: McpTool) -> dict[str, Any]:
    # A client that knows an output schema insists on structured content, which a cap may drop.
    promised = (tool.output_schema or {}).get("type") == "object" and not settings.max_result_bytes
    listing = {
        "title": tool.title,
        "annotations": msgspec.to_builtins(tool.annotations),
        "outputSchema": tool.output_schema if promised else None,
    }
    return {key: value for key, value in listing.items() if value}


def _effect(hints: _Annotations) -> Effect:
    if hints.read_only_hint:
        return "opaque" if hints.destructive_hint else "read"
    if hints.destructive_hint is None:
        return "opaque"
    return "destroy" if hints.destructive_hint else "change"
