"""Watching a turn: stored events from any driver, and live text when the driver is this process."""

from reeve.core.events import Record


class Watcher:
    """Sees nothing; a surface overrides what it shows. The turn waits for these calls, so they must be quick."""

    def record(self, record: Record) -> None:
        """Each stored event, once and in order."""

    def text(self, delta: str) -> None:
        """A preview of the reply being written. The stored reply follows as a record."""

    def notice(self, message: str) -> None:
        """A retry, a download or the like. It voids the preview so far."""
