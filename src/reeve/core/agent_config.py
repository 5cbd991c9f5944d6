"""An `[agents.NAME]` table of `config.toml`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from reeve.core.clock import Duration
from reeve.core.mcp_servers import FromVault, is_plain_url

Runtime = Literal["podman", "docker", "gvisor"]
_SIZE = r"(?i)([1-9]\d{0,6}) ?([mg])i?b?"
_ONLY_WITH = {
    "url": ("token_secret", "ca_file", "protocol"),
    "image": ("runtime", "network", "read_only_root", "memory", "cpus", "socket_path"),
}


class AgentConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With none of `acp`, `url` and `image`, it adjusts the agent of that name, or else wraps `model` as an agent."""

    model: str | None = None
    description: str = ""
    acp: tuple[str, ...] = ()  # the command of an ACP agent
    url: str | None = None  # a remote plugin
    image: Annotated[str, Meta(pattern=r"^\w\S*$")] | None = None  # a sandboxed plugin
    # Any plugin
    grants: tuple[Literal["interactions.read", "interactions.write"], ...] = ()
    work_dir: str | None = None
    timeout: Duration | None = None
    idle_timeout: Duration = 600
    env: dict[str, str | FromVault] = {}
    # One on the PATH
    transport: Literal["unix", "tcp"] = "unix"
    # A remote one
    token_secret: str | None = None
    ca_file: str | None = None
    protocol: Literal["connect", "grpc"] = "connect"
    # A sandboxed one
    runtime: Runtime | None = None
    network: bool = False
    read_only_root: bool = True
    memory: str | None = None
    cpus: Annotated[float, Meta(ge=0.01, le=1024)] | None = None
    socket_path: str = "/run/reeve/plugin.sock"

    def __post_init__(self) -> None:
        if sum(map(bool, (self.acp, self.url, self.image))) > 1:
            raise ValueError("an agent takes only one of `acp`, `url` and `image`")
        for fault in self._faults():
            raise ValueError(fault)

    @property
    def memory_bytes(self) -> int:
        size = re.fullmatch(_SIZE, self.memory or "")
        return int(size[1]) << (20 if size[2] in "mM" else 30) if size else 0

    def _faults(self) -> Iterator[str]:
        defaults = dict(zip(self.__struct_fields__, self.__struct_defaults__, strict=True))
        for key, options in _ONLY_WITH.items():
            given = [name for name in options if getattr(self, name) != defaults[name]]
            yield from (f"`{name}` goes with `{key}`" for name in given if not getattr(self, key))
        if self.transport != "unix" and (self.url or self.image):
            yield "`transport` is for a plugin on the PATH"
        if self.acp and (self.grants or self.work_dir or self.timeout or self.transport != "unix"):
            yield "`grants`, `work_dir`, `timeout` and `transport` are for a plugin, and do not go with `acp`"
        if self.url is not None:
            yield from _url_faults(self.url)
        if self.url and self.env:
            yield "`env` cannot reach a remote plugin"
        yield from (f"{name!r} cannot name a variable" for name in self.env if not re.fullmatch(r"(?a)(?!\d)\w+", name))
        if any(isinstance(value, str) and "\0" in value for value in self.env.values()):
            yield "`env` cannot hold a NUL character"
        if self.memory is not None and not self.memory_bytes:
            yield 'write `memory` like "512m" or "2g"'
        if self.work_dir is not None and not _is_below_root(self.work_dir, 1):
            yield "write `work_dir` like /workspace"
        if not _is_below_root(self.socket_path, 2):
            yield "write `socket_path` like /run/reeve/plugin.sock, in a folder of its own"


def _url_faults(url: str) -> Iterator[str]:
    if not is_plain_url(url) or "?" in url:
        yield "write `url` like https://example.com:8443, and keep the token in the secret that `token_secret` names"
    elif urlsplit(url).scheme == "http" and not _is_loopback(urlsplit(url).hostname or ""):
        yield "`url` must start with https://, unless it names this machine"


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host).is_loopback
    return False


def _is_below_root(path: str, depth: int) -> bool:
    parts = PurePosixPath(path).parts
    return parts[:1] == ("/",) and len(parts) > depth and ".." not in parts and path.isprintable()
