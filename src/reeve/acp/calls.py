"""A call as an editor draws it: a heading, the files that it touches, and its diff or result."""

import os
import re
from collections.abc import Iterator

from reeve.acp.editor import Json
from reeve.core.actions import LOCAL, Effect
from reeve.core.conversation import Call
from reeve.core.text import visible
from reeve.journal.state import CallState

_KINDS = {
    "run_command": "execute",
    "stop_job": "execute",
    "read_file": "read",
    "read_output": "read",
    "read_rulebook": "read",
    "write_file": "edit",
    "edit_file": "edit",
    "remove_path": "delete",
    "fetch_url": "fetch",
    "delegate": "think",
}
_FILE_TOOLS = ("read_file", "write_file", "edit_file", "remove_path")


def outline(state: CallState, cwd: str) -> Json:
    call, judged = state.call, state.judged
    path, line = _local_path(call, cwd), call.arguments.get("start_line")
    location = {"path": path, "line": line} if type(line) is int and 0 < line < 1 << 31 else {"path": path}
    return {
        "toolCallId": call.id,
        "title": heading(judged.title, judged.verdict.effect, judged.hosts) if judged else visible(call.tool),
        "kind": _KINDS.get(call.tool, "other"),
        "locations": [location] if path else [],
        "rawInput": call.arguments,
    }


def heading(title: str, effect: Effect, hosts: tuple[str, ...]) -> str:
    where = "" if hosts in ((), (LOCAL,)) else f" on {', '.join(hosts)}"
    return visible(f"{title}  ({effect}{where})")


def diffs(call: Call, cwd: str, unified: str = "") -> list[Json]:
    """For a file on this machine: the hunks of the diff that a request showed, or else what the arguments say."""
    if not (path := _local_path(call, cwd)):
        return []
    pairs = _hunks(unified) if unified else _as_written(call)
    return [
        {"type": "diff", "path": path, "oldText": old and visible(old), "newText": visible(new)} for old, new in pairs
    ]


def verbatim(text: str) -> Json:
    """Editors render Markdown, in which a command or its output could hide a part of itself or load an image."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return {"type": "content", "content": {"type": "text", "text": f"{fence}\n{visible(text.rstrip())}\n{fence}"}}


def _local_path(call: Call, cwd: str) -> str | None:
    path = call.arguments.get("path")
    if call.tool in _FILE_TOOLS and isinstance(path, str) and call.arguments.get("host", LOCAL) == LOCAL:
        return os.path.normpath(os.path.join(cwd, os.path.expanduser(path) if path.startswith("~/") else path))
    return None


def _as_written(call: Call) -> Iterator[tuple[str | None, str]]:
    match call.tool, call.arguments:
        case "write_file", {"content": str(content)}:
            yield None, content.replace("\r\n", "\n")
        case "edit_file", {"old": str(old), "new": str(new)}:
            yield old.replace("\r\n", "\n"), new.replace("\r\n", "\n")


def _hunks(unified: str) -> Iterator[tuple[str | None, str]]:
    for hunk in re.split(r"^@@ .*\n", unified, flags=re.MULTILINE)[1:]:
        lines = hunk.removesuffix("\n").split("\n")
        old, new = ("".join(f"{line[1:]}\n" for line in lines if line[:1] in (" ", side)) for side in "-+")
        yield None if unified.startswith("--- /dev/null\n") else old, new
