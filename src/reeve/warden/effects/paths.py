"""Which words name files, and which files those are."""

import posixpath
import re
from fnmatch import fnmatchcase

from reeve.warden.effects.conventions import listed

_PREFIX = re.compile(r"(?:[\w.-]+=)?(?:@|fileb?://(?:localhost)?)|[\w.-]+=(?=[/.~])|-[a-zA-Z](?=/)")
_PATH_LIKE = re.compile(r"[/~].*|\.\.?|\.[\w-][\w.-]*|[^\s/=:|(){}\[\]]*/[^\s|]*|[\w*.-]+\.[a-zA-Z]\w{0,7}", re.DOTALL)
_ELSEWHERE = re.compile(r"[\w.@\[\]-]+:")


def named_file(text: str) -> str:
    """The file in `@f`, `file://f` and `key=./f`."""
    prefix = _PREFIX.match(text)
    return text[prefix.end() :] if prefix else text


def bound_file(text: str) -> str:
    return named_file(text).rpartition("=")[2]


def possible_file(text: str) -> str:
    """The file that a word names, if it looks as though it names one."""
    if "/" not in text and "." not in text and text[:1] != "~":
        return ""
    text = named_file(text)
    return text if _PATH_LIKE.fullmatch(text) else ""


def is_remote(text: str) -> bool:
    """Whether this is `host:path` or a URL."""
    return _ELSEWHERE.match(text) is not None


def is_sink(text: str) -> bool:
    return text in listed("sinks").exact


def resolve(text: str, cwd: str | None) -> str:
    if text[0] in "$`":
        return text  # where it starts is not known, so `..` cannot be folded
    if cwd and text[0] not in "/~":
        text = f"{cwd}/{text}"
    if text[0] == "~":
        home, _, rest = text.partition("/")
        return home if (rest := posixpath.normpath(rest.lstrip("/"))) == "." else f"{home}/{rest}"
    path = posixpath.normpath(text)
    return path[1:] if path.startswith("//") else path


def holds_credentials(path: str) -> bool:
    name, secret_names = posixpath.basename(path), listed("credential_names")
    if name in listed("public_names"):
        return False
    if name[:1] != "*" and ("*" in name or "?" in name) and len(name) < 64:
        return any(fnmatchcase(known, name) for known in secret_names.exact) or name in secret_names
    return name in secret_names or (path if path[0] == "/" else "/" + path) in listed("credential_paths")
