"""Files as they would be after some changes, which are made in memory only. Plans and dry runs are previewed here."""

import posixpath

from reeve.core.actions import LOCAL
from reeve.hosts.host import FileHosts, Files, Location, Node, Window
from reeve.hosts.snapshot import Snapshot


class Rehearsal:
    def __init__(self, hosts: FileHosts) -> None:
        self._hosts = hosts
        self._changes: dict[str, dict[str, Snapshot]] = {}

    def get(self, name: str | None, *, become: bool = False) -> Files:
        return _RehearsedFiles(self._hosts.get(name, become=become), self.changes(name or LOCAL))

    def listed(self, name: str | None) -> bool:
        return self._hosts.listed(name)

    async def identity(self, name: str | None) -> str:
        return await self._hosts.identity(name)

    def changes(self, host: str) -> dict[str, Snapshot]:
        """What each changed path would hold, in the order of the changes."""
        return self._changes.setdefault(host, {})


class _RehearsedFiles:
    def __init__(self, real: Files, changes: dict[str, Snapshot]) -> None:
        self.place = real.place
        self._real, self._changes = real, changes

    async def locate(self, path: str) -> Location:
        return await self._real.locate(path)

    async def stat(self, path: str) -> Node | None:
        if (changed := self._changed(path)) is None:
            return await self._real.stat(path)
        return next((Node(posixpath.basename(path), entry.mode, len(entry.data)) for entry in changed.entries), None)

    async def snapshot(self, path: str) -> Snapshot:
        return self._changed(path) or await self._real.snapshot(path)

    async def listing(self, path: str, limit: int) -> tuple[int, tuple[Node, ...]]:
        return await self._real.listing(path, limit)

    async def read(self, path: str, *, line: int = 1, behind: int = 0, ahead: int) -> Window:
        return await self._real.read(path, line=line, behind=behind, ahead=ahead)

    async def write(self, path: str, data: bytes) -> None:
        await self.restore(path, Snapshot.of_file(data))

    async def remove(self, path: str) -> None:
        await self.restore(path, Snapshot())

    async def restore(self, path: str, snapshot: Snapshot) -> None:
        self._changes.pop(path, None)
        self._changes[path] = snapshot

    def _changed(self, path: str) -> Snapshot | None:
        for changed, snapshot in reversed(self._changes.items()):
            if path == changed:
                return snapshot
            if path.startswith(f"{changed}/"):
                return snapshot.below(path.removeprefix(f"{changed}/"))
        return None
