"""The SQLite file under the journal: opening it, bringing it up to date, and explaining its failures."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from reeve.core.errors import JournalError
from reeve.journal.migrations import MIGRATIONS

BUSY_SECONDS = 10
Value = str | int | float | bytes | None


class Database:
    """One connection, for one thread of execution at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Only ever a new file: closing a descriptor of an open database would drop this process's locks on it.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            self._connection = apsw.Connection(str(path))
            self._connection.set_busy_timeout(BUSY_SECONDS * 1000)
            self.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
            if self._version() < len(MIGRATIONS):
                self._migrate()
        except (apsw.Error, OSError) as error:
            raise self._explain(error) from None

    def execute(self, sql: str, *parameters: Value) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except (apsw.Error, UnicodeDecodeError) as error:
            raise self._explain(error) from None

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self.in_transaction:
                self.execute("ROLLBACK")

    def version_of_data(self) -> int:
        """A positive number that changes whenever another connection commits."""
        return int(self.execute("PRAGMA data_version")[0][0])

    def faults(self) -> list[str]:
        return [fault for (fault,) in self.execute("PRAGMA integrity_check(5)") if fault != "ok"]

    def copy_to(self, path: Path) -> None:
        """A consistent copy, while others go on writing."""
        self.execute("VACUUM INTO ?", str(path))

    def scrub(self) -> None:
        """Empty the write-ahead log, which may still hold what was deleted."""
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()

    def _version(self) -> int:
        if not self.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrations'"):
            return 0
        version: int = self.execute("SELECT coalesce(max(version), 0) FROM migrations")[0][0]
        if version > len(MIGRATIONS):
            raise JournalError(
                "failed_precondition",
                f"{self.path} was written by a newer Reeve (format {version}; this one reads up to {len(MIGRATIONS)})."
                " Upgrade Reeve. The journal was not changed.",
            )
        return version

    def _migrate(self) -> None:
        # Switching to WAL does not wait for other processes as a transaction does, so they take turns here.
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            self.execute("PRAGMA journal_mode = WAL")
            with self.transaction():
                self.execute("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
                for version in range(self._version(), len(MIGRATIONS)):
                    self.execute(MIGRATIONS[version])
                    self.execute("INSERT INTO migrations VALUES (?)", version + 1)
        finally:
            os.close(folder)

    def _explain(self, error: Exception) -> JournalError:
        match error:
            case apsw.FullError():
                return JournalError("resource_exhausted", f"The disk that holds {self.path} is full. Free some space.")
            case apsw.BusyError() | apsw.LockedError():
                return JournalError(
                    "unavailable",
                    f"{self.path} has been locked by another program for {BUSY_SECONDS} s. Close that program.",
                )
            case apsw.CorruptError() | apsw.NotADBError() | apsw.SQLError() | UnicodeDecodeError():
                return damaged(self.path, str(error))
        return JournalError(
            "unavailable",
            f"Cannot use {self.path}: {error}. Check that the disk has space and that you may write there.",
        )


def damaged(path: Path, detail: str) -> JournalError:
    return JournalError(
        "failed_precondition",
        f"{path} is damaged ({detail}). Put a backup in its place with `reeve restore`,"
        " or move it aside to start afresh.",
    )
