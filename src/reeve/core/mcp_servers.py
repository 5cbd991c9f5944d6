"""The shape of `[mcp_servers.NAME]`: an MCP server whose tools Reeve offers through its gate."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from reeve.core.clock import Duration

SEPARATOR = "__"  # in every name that Reeve makes for a tool and in no other, so the two kinds cannot collide
TOOL_NAME = r"[A-Za-z0-9_-]{1,64}"
_HEADER_NAME = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"


class FromVault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    secret: str
    prefix: str = ""  # such as "Bearer "


class McpTool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rename: str | None = None
    hide: bool = False
    pin: dict[str, Any] = {}
    max_result_bytes: Annotated[int, Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if self.rename is not None and (SEPARATOR in self.rename or not re.fullmatch(TOOL_NAME, self.rename)):
            raise ValueError(f"`rename` takes 1 to 64 letters, digits, `_` and `-`, with no `{SEPARATOR}`")


class McpServer(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One that is made in code gets the same checks, as a `ValueError`."""

    command: tuple[str, ...] = ()
    env: dict[str, str | FromVault] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str | FromVault] = {}
    startup_timeout: Duration = 30
    timeout: Duration = 300
    trust_annotations: bool = False
    only: tuple[str, ...] | None = None
    tools: dict[str, McpTool] = {}  # here and in `only`, by the server's own names

    def __post_init__(self) -> None:
        if bool(self.command) == (self.url is not None):
            raise ValueError('give either `command`, as in ["tickets-mcp", "--stdio"], or `url`')
        for fault in self._process_faults() if self.url is None else self._http_faults(self.url):
            raise ValueError(fault)

    def _process_faults(self) -> Iterator[str]:
        if self.headers:
            yield "`headers` goes with `url`. Give a command `env`"
        if not self.command[0]:
            yield "`command` must start with a program"
        if self.cwd is not None and not (self.cwd == "~" or self.cwd.startswith(("/", "~/"))):
            yield "`cwd` must start with / or ~/"
        yield from (f"{name!r} cannot name a variable" for name in self.env if not re.fullmatch(r"[^=\0]+", name))

    def _http_faults(self, url: str) -> Iterator[str]:
        if self.env or self.cwd:
            yield "`env` and `cwd` go with `command`. Give a URL `headers`"
        if not is_plain_url(url):
            yield "write `url` like https://example.com/mcp, and put credentials in `headers`"
        yield from (f"{name!r} cannot name a header" for name in self.headers if not re.fullmatch(_HEADER_NAME, name))


def resolved(values: Mapping[str, str | FromVault], secret: Callable[[str], str]) -> dict[str, str]:
    return {name: it if isinstance(it, str) else it.prefix + secret(it.secret) for name, it in values.items()}


def rename_faults(servers: Mapping[str, McpServer]) -> Iterator[str]:
    taken: dict[str, str] = {}
    for name, server in servers.items():
        for original, tool in server.tools.items():
            key = f"mcp_servers.{name}.tools.{original}"
            if tool.rename and taken.setdefault(tool.rename, key) != key:
                yield f"`{key}` and `{taken[tool.rename]}` are both renamed to `{tool.rename}`. Choose another name."


def is_plain_url(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        addressed = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        return addressed and "@" not in parts.netloc and url.isprintable() and " " not in url
    return False
