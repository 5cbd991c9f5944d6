"""The hook as it is installed, and the events that Claude Code would give it."""

import json


def install(reeve, *options):
    """The command that Claude Code is to run."""
    reeve("hook", "install", "claude", *options)
    settings = json.loads((reeve.user / ".claude/settings.json").read_text(encoding="utf-8-sig"))
    return settings["hooks"]["PreToolUse"][-1]["hooks"][0]["command"]


def event(reeve, tool, arguments, name="PreToolUse", **more):
    common = {"hook_event_name": name, "session_id": "s-1", "cwd": str(reeve.work), "tool_use_id": "toolu_1"}
    return json.dumps(common | {"tool_name": tool, "tool_input": arguments} | more)
