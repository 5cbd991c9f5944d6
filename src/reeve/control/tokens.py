"""Bearer tokens. Only a keyed hash of each is stored, so a token is shown once."""

import hmac
import re
import secrets
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from reeve.control.principals import Grant, Principal, Surface
from reeve.core.clock import now
from reeve.core.errors import ConfigError, ReeveError
from reeve.core.events import TokenIssued, TokenRevoked
from reeve.journal.chain import SYSTEM
from reeve.journal.reader import Reader
from reeve.journal.transaction import Transaction
from reeve.runtime.store import Store

_NAME = re.compile(r"\w[\w.@-]{0,63}", re.ASCII)


class Token(Struct, frozen=True):
    name: str
    grants: tuple[str, ...]
    created_at: str
    expires_at: str | None
    by: str


async def issue(store: Store, name: str, grants: Iterable[Grant], lifetime_s: float | None) -> str:
    store.require_person()
    if not _NAME.fullmatch(name):
        raise ConfigError("A token's name has up to 64 letters, digits and _.@-, such as deploy-bot.")
    token, expires_at = f"reeve_{secrets.token_hex(24)}", now(lifetime_s) if lifetime_s else None

    def unused(tx: Transaction) -> None:
        if any(it.name == name for it in issued(tx)):
            raise ReeveError("name_in_use", f"A token is already named {name!r}. Revoke it, or choose another name.")

    event = TokenIssued(name, _digest(store, token), tuple(dict.fromkeys(grants)), expires_at, store.user)
    await store.append(SYSTEM, event, unused)
    return token


async def revoke(store: Store, name: str) -> None:
    def exists(tx: Transaction) -> None:
        if all(it.name != name for it in issued(tx)):
            raise ReeveError("not_found", f"There is no token {name!r}. See `reeve tokens list`.")

    store.require_person()
    await store.append(SYSTEM, TokenRevoked(name, store.user), exists)


def issued(journal: Reader) -> list[Token]:
    rows = journal.execute("SELECT created_at, body FROM tokens ORDER BY name")
    events = ((at, msgspec.json.decode(body, type=TokenIssued)) for at, body in rows)
    return [Token(it.name, it.grants, at, it.expires_at, it.by) for at, it in events]


def authenticate(store: Store, token: str, surface: Surface) -> Principal:
    """It looks in the journal each time, so a revocation holds at once."""
    for (body,) in store.journal.execute("SELECT body FROM tokens WHERE digest = ?", _digest(store, token)):
        found = msgspec.json.decode(body, type=TokenIssued)
        if found.expires_at is None or now() < found.expires_at:
            return Principal(f"token:{found.name}", surface, frozenset(found.grants))
    raise ReeveError("unauthenticated", "The token is missing, unknown, expired or revoked. See `reeve tokens create`.")


def _digest(store: Store, token: str) -> str:
    return hmac.digest(store.keys.digest, b"token:" + token.encode(errors="replace"), "sha256").hex()
