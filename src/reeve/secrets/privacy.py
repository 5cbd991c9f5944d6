"""Privacy mode: what identifies a person or a site, without being a credential."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Self

import re2
from msgspec import Struct

from reeve.secrets.spans import Span, anchored, byte_options, linear, to_bytes

# Values of these kinds are plain shell words, so they can be put back by substitution, anywhere.
PRIVATE_KINDS = frozenset({"env", "user", "home", "ip", "email", "account"})
# `envtext` is an environment value that is no plain word or may be a credential: it is restored as secrets are.
PRIVACY_KINDS = PRIVATE_KINDS | {"envtext"}

_PLAIN_WORD = r"[A-Za-z0-9_/][A-Za-z0-9_@%+=:,./-]*"
_IMPERSONAL_NAME = (
    r"LANG(UAGE)?|LC_\w+|(COLOR)?TERM\w*|SHELL|SHLVL|_|(OLD)?PWD|HOME|USER(NAME)?|LOGNAME|EDITOR|VISUAL|\w*PAGER|"
    r"LS_?COLORS|LESS\w*|TZ|DEBIAN_FRONTEND|XDG_SESSION_\w+|PS\d|IFS"
)
_TRIVIAL_VALUE = (
    r"(?is).{0,3}|[a-z]{1,5}|v?\d{1,5}(\.\d+){0,2}|(en|dis)abled|default|always|debug|warning|production|staging|"
    r"development|localhost|utf-?8|(:?/(usr|local|s?bin|lib(64)?|share|etc|opt|tmp|var|run|dev|null|games|snap)/?)+"
)
_CREDENTIAL_NAME = r"(?i)pass|pwd|secret|token|key|auth|cred|cookie|session|dsn|private|salt|webhook"
_SHARED_USERS = frozenset({"root", "admin", "user", "nobody", "app", "test", "git", "ubuntu", "debian", "postgres"})
_MAX_VALUE = 4096

_UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SET_TO = rb"""\\?["']?[ \t]*[:= ][ \t]*\\?["']?"""
_PATTERNS = (
    ("home", rb"(?:^|[^\w./-]|\\n|file://)(/(?:home|Users)/\w(?:[\w.-]*\w)?)"),
    ("email", rb"(?:\\[nt]|\b)([A-Za-z0-9][\w.%+-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*\.[A-Za-z]{2,})\b"),
    ("account", rb"\barn:aws[a-z-]*:[a-z0-9-]*:[a-z0-9-]*:(\d{12})\b"),
    ("account", rb"\b(\d{12})\.dkr\.ecr\b"),
    ("account", rb"amazonaws\.com/(\d{12})\b"),
    ("account", rb"(?i)(?:account|owner|registry)s?[_ -]?(?:ids?|number)?" + _SET_TO + rb"(\d{12})\b"),
    ("account", rb"(?i)(?:subscription|tenant)[_ -]?(?:id)?" + _SET_TO + rb"(" + _UUID + rb")"),
    ("account", rb"(?i)(?:/subscriptions|login\.microsoftonline\.com)/(" + _UUID + rb")"),
    ("account", rb"(?:^|[^\w/]|/v1/|\.com/)projects/([a-z][a-z0-9-]{4,28}[a-z0-9]|\d{6,})/"),
    ("account", rb"(?i)(?:project[_-]?(?:id|number)|--project)" + _SET_TO + rb"([a-z][a-z0-9-]{5,29}|\d{6,})\b"),
)
_ADDRESSES = (
    rb"\d+(?:\.\d+){3,}",
    rb"\b(?:ip|ec2)-(\d{1,3}(?:-\d{1,3}){3})\b",
    rb"(?i)\b[0-9a-f]{1,4}(?:(?::[0-9a-f]{1,4}){7,}|(?::[0-9a-f]{1,4})*::(?:[0-9a-f]{1,4}(?::[0-9a-f]{1,4})*\b)?)",
)


class Privacy(Struct, frozen=True):
    """The values of one thread to hide, each with its kind."""

    values: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, env: Mapping[str, str], user: str) -> Self:
        home = env.get("HOME", "").rstrip("/")
        values = {
            value: "env" if re.fullmatch(_PLAIN_WORD, value) and not re.search(_CREDENTIAL_NAME, name) else "envtext"
            for name, value in sorted(env.items(), key=lambda item: bool(re.search(_CREDENTIAL_NAME, item[0])))
            if not re.fullmatch(_IMPERSONAL_NAME, name)
            and not re.fullmatch(_TRIVIAL_VALUE, value)
            and len(value) <= _MAX_VALUE
            and not (home and value.startswith(f"{home}/"))  # only the home in it identifies anyone
        }
        for value, kind in ((home, "home"), ("" if user in _SHARED_USERS else user, "user")):
            if len(value) > 1:
                values[value] = kind if re.fullmatch(_PLAIN_WORD, value) else "envtext"
        return cls(tuple(sorted(values.items())))

    def find(self, data: bytes) -> list[Span]:
        spans = [*self._own(data), *_addresses(data)]
        for kind, pattern in _PATTERNS:
            spans += [Span(match.start(1), match.end(1), kind) for match in linear(pattern).finditer(data)]
        return [span for span in spans if span.kind != "email" or _is_mailbox(data, span)]

    def _own(self, data: bytes) -> Iterator[Span]:
        if not self.values:
            return
        pattern, kinds = _matcher(self.values)
        for match in pattern.finditer(data):
            start, end = match.span()
            joined_before = data[start - 1 : start].isalnum() and data[max(0, start - 2) : start] != rb"\n"
            if not joined_before and not data[end : end + 1].isalnum():
                yield Span(start, end, kinds[match[0]])


@lru_cache(maxsize=16)
def _matcher(values: tuple[tuple[str, str], ...]) -> tuple[Any, dict[bytes, str]]:
    kinds = {to_bytes(value): kind for value, kind in values}
    options = byte_options()
    options.longest_match = True
    options.max_mem = 64 << 20
    return re2.compile(b"|".join(map(re2.escape, kinds)), options), kinds


def _is_mailbox(data: bytes, span: Span) -> bool:
    """Systemd instances, SSH algorithms, git remotes and the credentials of a URL are spelled like addresses."""
    lookalike = anchored(rb"^git@|@(?:openssh\.com|libssh\.org)$|\.(?:service|socket|timer|slice|png)$")
    in_url = anchored(rb"://[^\s/:]*:[^\s/]*$").search(data[max(0, span.start - 200) : span.start])
    return not in_url and not lookalike.search(data[span.start : span.end])


def _addresses(data: bytes) -> Iterator[Span]:
    from ipaddress import ip_address

    for pattern in map(linear, _ADDRESSES):
        for match in pattern.finditer(data):
            start, end = match.span(pattern.groups)
            try:
                address = ip_address(data[start:end].decode().replace("-", "."))
            except ValueError:
                continue
            is_version = anchored(rb"(?:\bv|[A-Za-z]/|(?i:version)[:= ]+)$").search(data[max(0, start - 10) : start])
            is_scope = address.version == 6 and not any(map(str.isdigit, str(address)))  # such as `dead::face`
            is_anyone = address.is_loopback or address.is_unspecified or str(address).startswith("255.")
            if not (is_anyone or is_scope or (is_version and address.version == 4 and address.is_global)):
                yield Span(start, end, "ip")


def hide_arguments(script: str) -> str:
    """The shape of a script: programs, sub-commands and operators stay, and every other word becomes `…`."""
    from reeve.secrets.arguments import without_arguments  # loads the shell grammar, which redacting does not need

    return without_arguments(script)
