"""Rulebooks as resources."""

from typing import cast
from urllib.parse import quote, unquote

from mcp import MCPError, types

from reeve.control.operations.rulebooks import Document, RulebookPage
from reeve.core.errors import ReeveError
from reeve.core.text import shorten
from reeve.mcp.exchange import Exchange
from reeve.mcp.results import Json, protocol_error

_PREFIX, _MARKDOWN = "reeve://rulebooks/", "text/markdown"
_NOT_FOUND_WITH_HANDSHAKE = -32002


async def list_resources(exchange: Exchange, params: types.PaginatedRequestParams) -> Json:
    page = cast(RulebookPage, await exchange.caller.call("rulebook_list", {"cursor": params.cursor}))
    resources = [
        {"uri": _PREFIX + quote(it.uri, safe=""), "name": it.uri, "description": it.description, "mimeType": _MARKDOWN}
        for it in page.rulebooks
    ]
    return {"resources": resources, **({"nextCursor": page.next_cursor} if page.next_cursor else {})}


async def list_templates(exchange: Exchange, params: types.PaginatedRequestParams) -> Json:
    return {"resourceTemplates": [{"uriTemplate": _PREFIX + "{uri}", "name": "rulebook", "mimeType": _MARKDOWN}]}


async def read_resource(exchange: Exchange, params: types.ReadResourceRequestParams) -> Json:
    uri = params.uri
    try:
        if not uri.startswith(_PREFIX):
            raise ReeveError("not_found", f"There is no resource {shorten(uri, 80)!r}. Each starts with {_PREFIX}.")
        book = cast(Document, await exchange.caller.call("rulebook_get", {"uri": unquote(uri.removeprefix(_PREFIX))}))
    except ReeveError as error:
        if error.kind != "not_found":
            raise
        code = types.INVALID_PARAMS if exchange.modern else _NOT_FOUND_WITH_HANDSHAKE
        raise MCPError(code, error.message, {"uri": uri, **protocol_error(error).data}) from None
    return {"contents": [{"uri": uri, "mimeType": _MARKDOWN, "text": book.document}]}
