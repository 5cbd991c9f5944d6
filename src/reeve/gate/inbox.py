"""Looking at interactions: the stored record, with expiry and liveness as they are now."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct, structs

from reeve.core.clock import now
from reeve.core.errors import ReeveError
from reeve.core.interactions import Interaction
from reeve.journal.locks import Locks
from reeve.journal.reader import Reader

PAGE, MAX_PAGE = 50, 1000
_CURSOR_VERSION = 1


class Page(Struct, frozen=True):
    interactions: list[Interaction]
    next_cursor: str | None


def has_expired(interaction: Interaction) -> bool:
    """Time runs out whether or not a process is there to record it."""
    return interaction.status == "pending" and interaction.expires_at is not None and interaction.expires_at <= now()


class Inbox:
    def __init__(self, journal: Reader, locks: Locks) -> None:
        self._journal, self._locks = journal, locks

    def get(self, interaction_id: str) -> Interaction:
        return self._as_of_now(self._journal.interaction(interaction_id))

    def page(
        self,
        *,
        threads: Sequence[str] = (),
        turns: Sequence[str] = (),
        kinds: Sequence[str] = (),
        cursor: str | None = None,
        limit: int = PAGE,
    ) -> Page:
        """Pending interactions, oldest first, that match any value of each filter that is given."""
        after = _position(cursor) if cursor else ("", "")
        found = self._journal.pending(threads=threads, turns=turns, kinds=kinds, after=after, limit=limit + 1)
        more = _cursor(found[limit - 1]) if len(found) > limit else None
        return Page([self._as_of_now(interaction) for interaction in found[:limit]], more)

    def _as_of_now(self, interaction: Interaction) -> Interaction:
        if has_expired(interaction):
            return structs.replace(interaction, status="expired", updated_at=interaction.expires_at)
        gone = interaction.status == "pending" and not self._locks.is_held(interaction.thread_id)
        return structs.replace(interaction, agent_disconnected=gone)


def _cursor(last: Interaction) -> str:
    return msgspec.msgpack.encode((_CURSOR_VERSION, last.created_at, last.id)).hex()


def _position(cursor: str) -> tuple[str, str]:
    try:
        version, created_at, last_id = msgspec.msgpack.decode(bytes.fromhex(cursor), type=tuple[int, str, str])
        if version == _CURSOR_VERSION:
            return created_at, last_id
    except (ValueError, msgspec.DecodeError):
        pass
    raise ReeveError("invalid_argument", "That cursor did not come from this list. Start again without one.")
