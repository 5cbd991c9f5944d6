"""How rules see a call that leaves this machine, whether Reeve makes it or an agent with tools of its own."""

import json
from collections.abc import Mapping
from typing import Any

from reeve.core.actions import Effect, Part

PORTS = {"http": 80, "https": 443}
_WHY = {
    "read": "its server says that it only reads",
    "change": "its server says that it destroys nothing",
    "opaque": "Reeve cannot tell what a tool of an MCP server does",
    "destroy": "its server says that it may delete or overwrite",
}


def request_part(written: str, named_host: str, *, scheme: str, host: str, port: int, url: str) -> Part:
    # The text keeps the URL as it was written: redaction might not know a secret once it is normalised.
    return Part(
        text=f"fetch {written}",
        effect="read",
        program="fetch_url",
        args=(scheme, host, str(port), url),
        cautions=(f"sends a request to {named_host}",),
    )


def mcp_part(server: str, name: str, arguments: Mapping[str, Any], effect: Effect) -> Part:
    return Part(
        text=f"{server}: {name} {_json(arguments)}" if arguments else f"{server}: {name}",
        effect=effect,
        why=_WHY[effect],
        program=f"mcp:{server}",
        verb=(name,),
        args=(name, *(f"{key}={it if isinstance(it, str) else _json(it)}" for key, it in sorted(arguments.items()))),
    )


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
