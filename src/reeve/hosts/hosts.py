"""The hosts that one driver can reach."""

from collections.abc import Mapping
from pathlib import Path

from reeve.core.actions import LOCAL
from reeve.core.errors import ReeveError
from reeve.hosts.host import Host
from reeve.hosts.local import LocalHost


class Hosts:
    """Takes the thread's directory and environment, and starts nothing until a host is used.

    `home` is Reeve's own, where that is not the one which the environment implies.
    """

    def __init__(self, cwd: str, env: Mapping[str, str], home: Path | None = None) -> None:
        self._local = LocalHost(cwd, env, home)

    def get(self, name: str | None, *, become: bool = False) -> Host:
        if become:
            raise ReeveError("unsupported", "`become` is not available.")
        if name not in (None, LOCAL):
            raise ReeveError("not_found", f"There is no host `{name}`. Leave it out to use this machine.")
        return self._local

    def listed(self, name: str | None) -> bool:
        """Whether the host may be contacted to describe a call that has not been allowed yet."""
        return name in (None, LOCAL)

    async def identity(self, name: str | None) -> str:
        """Where the name leads, for an approval to be bound to."""
        return ""

    async def close(self) -> None:
        await self._local.close()
