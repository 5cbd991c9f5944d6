"""Where a turn stands, as every surface reports it."""

from typing import Literal

from msgspec import Struct

from reeve.core.conversation import Usage
from reeve.core.events import Compacted, DelegationEnded, Failure, Replied, TurnEnded
from reeve.journal.reader import Reader


class TurnResult(Struct, frozen=True, kw_only=True):
    thread_id: str
    turn_id: str
    status: Literal["running", "parked", "done", "failed", "interrupted"]
    text: str
    pending: list[str]
    usage: Usage
    failure: Failure | None


def turn_result(journal: Reader, turn_id: str) -> TurnResult:
    """A queued turn is `running`, or `parked` while the turn ahead of it is."""
    with journal.database.transaction(write=False):
        turn, usage, text = journal.turn(turn_id), Usage(), ""
        ended = None
        for record in journal.records(turn.thread_id, turn.seq):
            event = record.event
            if isinstance(event, Replied | Compacted | DelegationEnded) and event.turn_id == turn_id:
                usage += event.usage
                text = event.reply.text if isinstance(event, Replied) else text
            elif isinstance(event, TurnEnded) and event.turn_id == turn_id:
                ended = event
                break
        pending = [] if ended else [interaction.id for interaction in journal.pending(threads=[turn.thread_id])]
    return TurnResult(
        thread_id=turn.thread_id,
        turn_id=turn_id,
        status=ended.status if ended else "parked" if pending else "running",
        text=ended.text if ended else text,
        pending=pending,
        usage=usage,
        failure=ended.error if ended else None,
    )
