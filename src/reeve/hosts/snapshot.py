"""A copy of whatever is at a path, in a form that is the same for every kind of host."""

import hashlib
import os
import stat

import msgspec
from msgspec import Struct, structs

MAX_BYTES = 16 << 20
MAX_ENTRIES = 10_000


class Entry(Struct, frozen=True, kw_only=True):
    name: bytes = b""  # relative to the snapshot's path, so empty for the path itself
    mode: int  # type and permissions, as in `stat`
    uid: int = 0
    gid: int = 0
    mtime_ns: int = 0
    xattrs: dict[bytes, bytes] = {}
    data: bytes = b""  # a file's content or a link's target


class Snapshot(Struct, frozen=True, kw_only=True):
    entries: tuple[Entry, ...] = ()  # each directory comes before what it holds; none if nothing is there
    missing_parents: int = 0  # how many of the directories above it do not exist either
    unkept: str = ""  # why no copy could be made; the one entry then has an identity in place of its data

    @classmethod
    def of_file(cls, data: bytes) -> "Snapshot":
        return cls(entries=(Entry(mode=stat.S_IFREG, data=data),))

    @classmethod
    def decode(cls, encoded: bytes) -> "Snapshot":
        return msgspec.msgpack.decode(encoded, type=cls)

    @property
    def content(self) -> bytes | None:
        """The bytes, if this is a copy of one regular file."""
        if self.entries and not self.unkept and stat.S_ISREG(self.entries[0].mode):
            return self.entries[0].data
        return None

    def below(self, relative: str) -> "Snapshot":
        """The part of it that is at a path inside."""
        name = os.fsencode(relative)
        inside = (entry for entry in self.entries if (entry.name + b"/").startswith(name + b"/"))
        return Snapshot(entries=tuple(structs.replace(entry, name=entry.name[len(name) + 1 :]) for entry in inside))

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    def fingerprint(self) -> str:
        """Covers names, types and content: those can be known before a write, as a new file's mode cannot."""
        if not self.entries:
            return "absent"
        facts = sorted((entry.name, stat.S_IFMT(entry.mode), entry.data) for entry in self.entries)
        return ("unkept:" if self.unkept else "") + hashlib.sha256(msgspec.msgpack.encode(facts)).hexdigest()


def short_name(path: str | bytes, root: str | bytes) -> str:
    """How a path inside a snapshot is named in its `unkept`."""
    return os.path.relpath(os.fsdecode(path), os.path.dirname(os.fsdecode(root)))
