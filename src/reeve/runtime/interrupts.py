"""Asking for a turn to end, from any process."""

from reeve.core.events import InterruptRequested, TurnEnded
from reeve.journal.lookups import OPEN
from reeve.journal.transaction import Transaction


def request_interrupt(tx: Transaction, turn_id: str, by: str, *, superseded: bool = False) -> None:
    """A turn that has not started ends at once. Any other is wound up by whoever drives it next."""
    turn = tx.turn(turn_id)
    if turn.status in OPEN:
        tx.append(turn.thread_id, InterruptRequested(turn_id, by, superseded))
    if turn.status == "queued":
        tx.append(turn.thread_id, TurnEnded(turn_id, "interrupted"))
