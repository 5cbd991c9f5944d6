"""Judging a value by the name that it goes by."""

import re
from enum import Enum
from functools import lru_cache

from reeve.secrets.values import is_generated, is_literal, is_unusual, is_wordy
from reeve.secrets.vocabulary import vocabulary

# Every name that `claim` accepts holds one of these.
HINT = (
    rb"(?i:pass|pw|secret|token|key|cred|auth|salt|pepper|psk|"
    rb"cookie|session|jwt|mnemonic|community|_pat\b|webhook|encrypt|licen[sc]e|hmac|_access\b|_signing|\.login|seed|sessid|_pin\b)"
)


class Claim(Enum):
    """How sure a name is that its value is a secret. The value is the placeholder's kind."""

    PASSWORD = "password"  # any literal
    TOKEN = "token"  # any literal but the name of something else
    MAYBE = "secret"  # only what looks generated


_PASSWORD = (
    r"(?<!no)pass(word|wd|phrase|code|wort)$|pwd$|"
    r"^(db|root|bind|admin|user|ssh|store|key|require|smtp|sql|auth|mysql|redis|ftp|mail|pg)?(pass|pw)$|psk$|^(mnemonic|authtok)$"
)
_TOKEN = r"(secret|token)$|^(credentials?|creds?|salt|pepper|jwt|masterauth)$"


def words_of(name: bytes) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name[-80:].decode("latin-1"))]


@lru_cache(maxsize=4096)
def claim(name: bytes) -> Claim | None:
    """What a name such as `DB_PASSWORD`, `clientSecret` or `token_url` says about its value."""
    words = words_of(re.sub(rb"(?i)[_.-]?b(ase)?64$", b"", name))
    while len(words) > 1 and (words[-1] in vocabulary("forms") or words[-2:] == ["password", "sha"]):
        words.pop()
    if (
        not words
        or re.search(rb"(?i)^checksum|secrets?.?hash|^signingkey$", name)
        or name in (b"ClientToken", b"OLDPWD")
        or name.endswith(b"PublicKeyToken")
    ):
        return None
    last, previous = words[-1], words[-2] if len(words) > 1 else ""
    if previous in vocabulary("about") and name != b"proxy_password" and (previous != "proxy" or last == "pass"):
        return None
    if last == "pin" and previous in ("admin", "user", "so", "hsm", "token", "card", "sim", "key", "keystore"):
        return Claim.PASSWORD
    if last == "id" and previous in ("secret", "session"):
        return Claim.MAYBE
    if name == b"PASS" or re.search(_TOKEN, last):
        return None if previous in vocabulary("public tokens") else Claim.TOKEN
    if re.search(_PASSWORD, last):
        return Claim.PASSWORD
    if last.endswith("key"):
        qualifier = last.removesuffix("key") or previous
        return (
            Claim.TOKEN
            if qualifier in vocabulary("secret keys")
            else None
            if qualifier in vocabulary("public keys")
            else Claim.MAYBE
        )
    if last in vocabulary("vague"):
        return None if previous in vocabulary("public keys") else Claim.MAYBE
    inner = any(re.search(f"{_PASSWORD}|{_TOKEN}|^apikey$", word) for word in words) or {"api", "key"} <= set(words)
    return Claim.MAYBE if inner and last not in vocabulary("attributes") else None


def holds_secret(name: bytes, value: bytes) -> Claim | None:
    """The name's claim, if the value bears it out."""
    if _is_own_name(name, value):
        return None
    match found := claim(name):
        case Claim.PASSWORD:
            accepted = is_literal(value) and not _is_sentence(name, value)
        case Claim.TOKEN:
            accepted = _is_token(value) or _is_weak_token(name, value)
        case Claim.MAYBE:
            accepted = (
                is_generated(value, 16)
                and not re.search(rb"[{}\[\]\\]|=[^=]", value)
                and not _is_identifier(name, value)
            )
        case _:
            accepted = False
    return found if accepted else None


def describes(name: bytes) -> bool:
    """Whether the name is that of something about a secret, such as its id or its address."""
    return not vocabulary("attributes").isdisjoint(words_of(name)[-1:])


def is_public(name: bytes) -> bool:
    """Whether the name accounts for a random value that is no secret: an id, a digest, a cursor, a public key."""
    words = words_of(name)[-2:]
    if words and words[-1].endswith(("key", "token")):
        return claim(name) is None
    return describes(name) or not vocabulary("random but public").isdisjoint(words)


def _is_own_name(name: bytes, value: bytes) -> bool:
    """A label, as in translations, or a usage line's `--token TOKEN`."""
    return not value.islower() and value.isalpha() and words_of(name)[-1:] == words_of(value)


def _is_sentence(name: bytes, value: bytes) -> bool:
    words = value.rstrip(b".!?:").replace(b",", b"").split()
    if len(words) < 2 or re.search(rb"(?i)phrase|mnemonic", name):
        return False
    return sum(map(is_wordy, words[:8])) * 4 >= len(words[:8]) * 3 and not all(len(word) == 4 for word in words)


def _is_token(value: bytes) -> bool:
    """`shop/orders-tls-x7k2p` is unusual too, but names a Kubernetes object."""
    stem = re.fullmatch(rb"([a-z][a-z\d]*(?:[-/.][a-z\d]+)+)-[a-z\d]{5,10}", value[:200])
    return is_unusual(value) and b" " not in value and not (stem and is_wordy(stem[1]))


def _is_weak_token(name: bytes, value: bytes) -> bool:
    """`JWT_SECRET=dev-signing` is a secret; `secret: orders-db` and `API_TOKEN=GITHUB_TOKEN` are names."""
    if len(value) < 6 or not is_literal(value) or re.search(rb"[ /:]|^[A-Z]+(_[A-Z]+)+$|^\d{1,9}$", value):
        return False
    if name == b"secretKey" and not value[-1:].isdigit():  # in a chart, the key within a Secret
        return False
    words = words_of(name)
    if {"tls", "ssl", "cert", "routing", "service", "app", "role", "storage", "credentials", "creds"} & set(words[-2:]):
        return words[-1] == "secret" and words[-2] == "app"
    if name.isupper() and len(words) > 1:
        return words[-2] not in ("password", "key", "token")
    if value.isalnum() and not value.isalpha():
        return True
    return (
        len(words) > 1
        and words[-2] in vocabulary("secret keys")
        and (value.isalpha() or words[-2] in ("client", "jwt"))
    )


def _is_identifier(name: bytes, value: bytes) -> bool:
    """Under so vague a name as `key` or `session`, a UUID, a path or a file names something."""
    if name.lower().rpartition(b" ")[2] != b"key" and not re.search(rb"(?i)session", name):
        return False
    return bool(
        re.search(rb"[0-9a-f]{8}-[0-9a-f]{4}-|^[A-Za-z][a-z]+[/:_-]|^[0-9a-f]{40}$|\.[a-z]{2,4}$|^AAAA[BCE]", value)
    )
