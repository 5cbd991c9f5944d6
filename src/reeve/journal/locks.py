"""The kernel lock that makes a process a thread's driver. It dies with the process, so it also shows liveness."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reeve.core.errors import JournalError


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def is_held(self, thread_id: str) -> bool:
        try:
            descriptor = os.open(self._folder / thread_id, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            return not _try(descriptor, fcntl.LOCK_SH)
        finally:
            os.close(descriptor)

    @contextmanager
    def attempt(self, thread_id: str) -> Iterator[bool]:
        """Hold the lock if no driver does, and say whether that worked."""
        path = self._folder / thread_id
        try:
            descriptor = self._acquire(path)
        except OSError as error:
            raise JournalError("unavailable", f"Cannot lock {path}: {error.strerror}.") from None
        try:
            yield descriptor is not None
        finally:
            if descriptor is not None:
                path.unlink(missing_ok=True)
                os.close(descriptor)

    def _acquire(self, path: Path) -> int | None:
        while True:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            if _try(descriptor, fcntl.LOCK_EX):
                if os.fstat(descriptor).st_nlink:  # or else the last driver removed this file on its way out
                    return descriptor
            elif not _try(descriptor, fcntl.LOCK_SH):  # sharing works if it was only `is_held` having a look
                os.close(descriptor)
                return None
            os.close(descriptor)
