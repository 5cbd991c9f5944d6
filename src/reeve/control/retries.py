"""Retry keys. A key is stored in the transaction that does the work, so the work is done once whatever is lost."""

import msgspec
from msgspec import Struct

from reeve.core.clock import now
from reeve.core.errors import ReeveError
from reeve.journal.reader import Reader
from reeve.journal.transaction import Transaction

KEPT_SECONDS = 30 * 86_400


class Repeated(Exception):
    def __init__(self, result: str) -> None:
        self.result = result


class RetryKey(Struct, frozen=True):
    id: str  # a digest of the principal and the key
    request: str  # and one of the operation and its arguments

    def raise_if_used(self, journal: Reader) -> None:
        for request, result in journal.execute("SELECT request, result FROM retry_keys WHERE id = ?", self.id):
            if request != self.request:
                raise ReeveError("invalid_argument", "That idempotency_key went with another request. Use a new key.")
            raise Repeated(result)

    def store(self, tx: Transaction, result: object) -> None:
        tx.execute("DELETE FROM retry_keys WHERE created_at < ?", now(-KEPT_SECONDS))
        encoded = msgspec.json.encode(result).decode()
        tx.execute("INSERT INTO retry_keys VALUES (?, ?, ?, ?)", self.id, self.request, encoded, now())
