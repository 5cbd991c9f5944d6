"""Telling a person's use of Reeve from that of a command which one of its own threads is running."""

from collections.abc import Mapping
from contextlib import closing

from reeve.core.errors import ReeveError
from reeve.core.home import Home
from reeve.journal.database import Database
from reeve.journal.reader import Reader

THREAD_VARIABLE = "REEVE_THREAD"  # set for each command that a thread runs


def require_person(home: Home, env: Mapping[str, str]) -> None:
    """Warden denies an agent's use of Reeve that it can see. This catches one in a script that was let run."""
    if (thread_id := env.get(THREAD_VARIABLE)) and home.journal.exists():
        with closing(Database(home.journal)) as database:
            if Reader(database).head(thread_id).seq:
                raise ReeveError("permission_denied", "A command that an agent runs may not do this. A person has to.")
