"""A `Host` behind a pool of channels."""

from collections.abc import Mapping

from reeve.core.actions import Place
from reeve.hosts.local import GRACE_S
from reeve.hosts.remote.commands import Commands
from reeve.hosts.remote.files import Files
from reeve.hosts.remote.pool import Pool


class RemoteHost:
    """`env` is set for each command. `private` is a folder that must not be copied."""

    def __init__(
        self, pool: Pool, place: Place, env: Mapping[str, str], private: str | None = None, *, grace_s: float = GRACE_S
    ) -> None:
        self.place = place
        commands = Commands(pool, place.cwd, env, grace_s, become=place.become)
        files = Files(pool, place.cwd, env.get("HOME"), private, become=place.become)
        self.prepare, self.run, self.start = commands.prepare, commands.run, commands.start
        self.recover, self.peek, self.close = commands.recover, commands.peek, commands.close
        self.locate, self.stat, self.listing, self.read = files.locate, files.stat, files.listing, files.read
        self.snapshot, self.write, self.remove, self.restore = files.snapshot, files.write, files.remove, files.restore
