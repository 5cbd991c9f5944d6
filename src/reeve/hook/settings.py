"""Adding the hook to the text of Claude Code's settings, and taking it out. Only the value of `hooks` is rewritten."""

import json
import re
import shlex
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from reeve.core.errors import ConfigError
from reeve.core.home import Home
from reeve.hook import BLOCK, DEADLINE_SECONDS

_MODULE = "-m reeve.hook "
_SPACE = " \t\r\n"
_KEY_OR_END = re.compile(r'["}]')
_VALUE = re.compile(r"[^:\s]")
Hooks = dict[str, list[Any]]


class _Member(NamedTuple):
    key: str
    start: int
    value_start: int
    end: int


def hook_command(home: Home, profile: str) -> str:
    """Claude Code runs the call after any failure but one exit status, so the shell turns each into that one."""
    # -E and -P: neither a variable nor a file in the workspace can stand in for Reeve's code.
    variables = f"REEVE_HOME={shlex.quote(str(home.path))} REEVE_VAULT_KEY_FILE={shlex.quote(str(home.key))}"
    return f"{variables} {shlex.quote(sys.executable)} -EP {_MODULE}{shlex.quote(profile)} || exit {BLOCK}"


def parse(text: str, source: object) -> dict[str, Any]:
    try:
        settings = json.loads(text.removeprefix("\ufeff").rstrip(_SPACE) or "{}")
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{source} is not valid JSON: {error}. It was not changed. Correct it first.") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not (isinstance(hooks, dict) and all(isinstance(groups, list) for groups in hooks.values())):
        raise ConfigError(f"{source} was not changed: it must be an object, whose `hooks` holds a list for each event.")
    return dict(settings)


def with_hook(text: str, source: object, command: str | None) -> str:
    """The settings with that command as Reeve's only hook, or with none."""
    before: Hooks = parse(text, source).get("hooks", {})
    wanted = _groups(command) if command else {}
    after = dict(before)
    for event in {**before, **wanted}:
        groups = before.get(event, [])
        others = [kept for group in groups for kept in _without_ours(group)]
        if event not in wanted:
            after[event] = others
            if groups and not others:
                del after[event]
        elif [group for group in groups if group != wanted[event]] != others or len(groups) != len(others) + 1:
            after[event] = [*others, wanted[event]]
    if after == before:
        return text
    return _spliced(text if text.strip(f"\ufeff{_SPACE}") else "{}\n", after)


def _groups(command: str) -> dict[str, Any]:
    hook = {"type": "command", "command": command, "timeout": DEADLINE_SECONDS + 10}
    before, after = {"matcher": "*", "hooks": [hook | {"onFailure": "block"}]}, {"matcher": "*", "hooks": [hook]}
    return {"PreToolUse": before, "PostToolUse": after, "PostToolUseFailure": after}


def _without_ours(group: Any) -> Iterator[Any]:
    """The group, unless Reeve's hook was all that it held."""
    hooks = group.get("hooks") if isinstance(group, dict) else None
    if not (isinstance(hooks, list) and hooks):
        yield group
    elif others := [it for it in hooks if not (isinstance(it, dict) and _MODULE in str(it.get("command")))]:
        yield group | {"hooks": others}


def _members(text: str) -> Iterator[_Member]:
    """Where each member of a valid JSON object stands in its text."""
    decode, at = json.JSONDecoder().raw_decode, 0
    while text[start := next(_KEY_OR_END.finditer(text, at)).start()] != "}":
        key, at = decode(text, start)
        value_start = next(_VALUE.finditer(text, at)).start()
        _, at = decode(text, value_start)
        yield _Member(key, start, value_start, at)


def _spliced(text: str, hooks: Hooks) -> str:
    members, inside = list(_members(text)), text.index("{") + 1
    newline = "\r\n" if "\r\n" in text else "\n"
    lead = text[inside : members[0].start] if members else f"{newline}  "
    indent = lead.rpartition("\n")[2] if "\n" in lead else None
    value = json.dumps(hooks, indent=indent, ensure_ascii=False).replace("\n", f"{newline}{indent}")
    value = value.encode(errors="backslashreplace").decode()
    if not members:
        return f'{text[:inside]}{lead}"hooks": {value}{newline}{text[inside:].lstrip(_SPACE)}'
    found = [index for index, member in enumerate(members) if member.key == "hooks"]
    if not found:
        end, gap = members[-1].end, lead if indent is None else newline + indent
        return f'{text[:end]},{gap}"hooks": {value}{text[end:]}'
    index, member = found[-1], members[found[-1]]  # of several, JSON readers take the last
    if hooks or len(found) > 1:
        return text[: member.value_start] + value + text[member.end :]
    if len(members) == 1:
        return text[:inside] + text[member.end :].lstrip(_SPACE)
    start, end = (members[index - 1].end, member.end) if index else (member.start, members[1].start)
    return text[:start] + text[end:]
