"""Claude Code's tools in Reeve's terms, so that one rule holds for both."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec import structs

from reeve.core.actions import Action, Part, Place, Script
from reeve.core.errors import ConfigError
from reeve.gate.permits import Intent, action_of
from reeve.hook.events import Event
from reeve.tools.outward import PORTS, mcp_part, request_part

# They touch nothing but Claude's own conversation. Each call that a subagent or a skill makes is judged in its turn.
_INWARD_NAMES = """
    Agent AskUserQuestion BashOutput CronList EnterPlanMode ExitPlanMode KillShell ListMcpResourcesTool Skill
    StructuredOutput Task TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TodoWrite ToolSearch
"""
INWARD = frozenset(_INWARD_NAMES.split())


def describe(event: Event) -> tuple[str, Action]:
    """The name that rules see as `tool`, and what the call would do."""
    name = event.tool_name
    if name in _TOOLS:
        tool, translate = _TOOLS[name]
        return tool, translate(event)
    if name.startswith("mcp__"):
        server, _, original = name.removeprefix("mcp__").partition("__")
        return f"{server}__{original}", _of(mcp_part(server, original, event.tool_input, "opaque"))
    if name in INWARD:
        return name, _of(Part(text=name, effect="read", program=name))
    part = mcp_part("claude", name, event.tool_input, "opaque")
    action = _of(structs.replace(part, program=name, why="Reeve does not know this tool of Claude Code's"))
    if isinstance(command := event.tool_input.get("command"), str):  # such as Monitor: it may be worse than opaque
        return name, structs.replace(action, scripts=(Script(command, Place(cwd=event.cwd)),))
    return name, action


def _of(part: Part) -> Action:
    return Action(title=part.text, parts=(part,))


def _text(event: Event, key: str, default: str = "") -> str:
    if not (isinstance(value := event.tool_input.get(key) or default, str) and value):
        raise ConfigError(f"This {event.tool_name} call has no text as `{key}`, so it cannot be judged.")
    return value


def _path(event: Event, key: str, default: str = "") -> str:
    """As Claude Code resolves it."""
    path = _text(event, key, default).strip()
    return os.path.join(event.cwd, os.path.expanduser(path) if path.partition("/")[0] == "~" else path)


def _on_files(event: Event, intent: Intent, program: str, *args: str) -> Action:
    [part] = action_of(intent, event.cwd).parts
    return _of(structs.replace(part, program=program, args=args))


def _command(event: Event) -> Action:
    return action_of(Intent(command=_text(event, "command")), event.cwd)


def _read(event: Event) -> Action:
    path = _path(event, "file_path")
    return _on_files(event, Intent(title=f"read {path}", effect="read", reads=(path,)), "read_file")


def _glob(event: Event) -> Action:
    pattern = os.path.join(_path(event, "path", event.cwd), os.path.expanduser(_text(event, "pattern")))
    folder = os.path.dirname(re.split(r"[*?\[{]", pattern)[0])  # it opens none of what it finds
    return _on_files(event, Intent(title=f"list {pattern}", effect="read", reads=(folder,)), "read_file")


def _grep(event: Event) -> Action:
    """It is ripgrep, which opens every file under the path, hidden ones too."""
    path, pattern = _path(event, "path", event.cwd), _text(event, "pattern")
    intent = Intent(title=f"search {path} for {pattern}", effect="read", reads=(path,))
    return _on_files(event, intent, "rg", "--hidden", pattern, path)


def _change(verb: str, key: str = "file_path") -> tuple[str, Callable[[Event], Action]]:
    def action(event: Event) -> Action:
        path = _path(event, key)
        return _on_files(event, Intent(title=f"{verb} {path}", effect="change", writes=(path,)), f"{verb}_file")

    return f"{verb}_file", action


def _fetch(event: Event) -> Action:
    written = _text(event, "url")
    with suppress(ValueError):
        url = urlsplit(written.strip().replace("\\", "/"))  # as a browser's parser, and so Claude's, reads a backslash
        host = (url.hostname or "").encode("idna").decode().removesuffix(".")
        if url.scheme in PORTS and host and "%" not in host:
            port = url.port or PORTS[url.scheme]
            return _of(request_part(written, "the web", scheme=url.scheme, host=host, port=port, url=url.geturl()))
    raise ConfigError("That is not an http or https URL. Write it like https://example.com/page.")


def _search(event: Event) -> Action:
    query, caution = _text(event, "query"), "sends text to a search engine"
    part = Part(text=f"search the web for {query}", effect="read", program="WebSearch", args=(query,))
    return _of(structs.replace(part, cautions=(caution,)))


_TOOLS: dict[str, tuple[str, Callable[[Event], Action]]] = {
    "Bash": ("run_command", _command),
    "Read": ("read_file", _read),
    "Glob": ("read_file", _glob),
    "Grep": ("read_file", _grep),
    "Write": _change("write"),
    "Edit": _change("edit"),
    "MultiEdit": _change("edit"),
    "NotebookEdit": _change("edit", "notebook_path"),
    "WebFetch": ("fetch_url", _fetch),
    "WebSearch": ("WebSearch", _search),
}
