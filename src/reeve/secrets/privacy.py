"""Privacy mode: what identifies a person or a site, without being a credential."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Self

import re2
from msgspec import Struct

from reeve.core.placeholders import PLACEHOLDER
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
            spans += [Span(*match.span(1), kind) for match in linear(pattern).finditer(data)]
        return [span for span in spans if span.kind != "email" or _is_mailbox(data[span.start : span.end])]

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


def _is_mailbox(address: bytes) -> bool:
    """Systemd instances, SSH algorithms and git remotes are spelled like addresses."""
    return not anchored(rb"^git@|@(?:openssh\.com|libssh\.org)$|\.(?:service|socket|timer|slice|png)$").search(address)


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


_WRAPPERS = frozenset({"sudo", "doas", "env", "time", "nohup", "nice", "exec", "command", "xargs"})
# How many leading words of a program's arguments name what it does rather than what it does it to.
_VERB_DEPTH = {
    **dict.fromkeys(("aws", "az", "gcloud", "gh", "kubectl", "oc", "ip"), 2),
    **dict.fromkeys(
        "git helm docker podman terraform tofu systemctl apt apt-get dnf yum apk brew npm pip uv cargo go vault "
        "consul nomad openssl kustomize flux argocd reeve".split(),
        1,
    ),
}
_VERB_GROUPS = frozenset({"compose", "container", "image", "volume", "network", "system", "state", "repo", "kv"})
_VERBS_BEFORE_A_NAME = frozenset({"logs", "exec", "attach", "cp", "run", "debug", "drain", "cordon", "uncordon", "api"})


def hide_arguments(script: str) -> str:
    """The shape of a script: programs, sub-commands and operators stay, and every other word becomes `…`."""
    from reeve.core.bash import parse

    source = to_bytes(script)
    parts: list[str] = []
    position = 0
    for start, end, shown in _outline(parse(source)):
        gap = anchored(rb"[^\s\\]+").sub("…".encode(), source[position:start]).decode()
        parts += gap, shown
        position = max(position, end)
    return re.sub(r"…(?:(?:[ \t]|\\\n)*…)+", "…", "".join(parts))


def _outline(root: Any) -> Iterator[tuple[int, int, str]]:
    """Each token of the script in order, with what is shown for it."""
    kept: set[int] = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type == "command":
            kept.update(word.id for word in _program_words(node))
        if node.id in kept or node.type == "file_descriptor" or not node.is_named:
            yield node.start_byte, node.end_byte, node.text.decode(errors="replace")
        elif node.children and node.type not in _ONE_WORD:
            stack += reversed(node.children)
        elif node.end_byte > node.start_byte and node is not root:
            yield node.start_byte, node.end_byte, "…"


_ONE_WORD = frozenset(
    "string concatenation expansion simple_expansion arithmetic_expansion heredoc_body variable_assignment "
    "translated_string brace_expression ERROR".split()
)


def _program_words(command: Any) -> Iterator[Any]:
    name = command.child_by_field_name("name")
    verbs = -1  # while the program is still to come
    for word in [name, *command.children_by_field_name("argument")] if name else []:
        text = word.text.decode(errors="replace")
        if not verbs or PLACEHOLDER.search(text):
            return
        if not re.fullmatch(r"\w[\w.+-]*|/(usr/)?s?bin/[\w.+-]+" if verbs < 0 else "[a-z][a-z0-9-]*", text):
            return
        yield word
        if verbs < 0:
            verbs = -1 if text in _WRAPPERS else _VERB_DEPTH.get(text.rpartition("/")[2], 0)
        elif text in _VERBS_BEFORE_A_NAME:
            return
        elif text not in _VERB_GROUPS:
            verbs -= 1
