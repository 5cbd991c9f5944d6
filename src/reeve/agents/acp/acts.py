"""An agent's use of a tool of its own, which it describes a piece at a time, in the gate's terms."""

import json
import os
import shlex
from collections.abc import Collection
from typing import Any

from acp import schema

from reeve.agents.tool_server import SERVER_NAME
from reeve.core.actions import Effect, Rewrite
from reeve.gate.permits import Intent

# How agents title a call to an MCP server's tool.
_MCP_TITLES = ("{server}_{tool}", "mcp__{server}__{tool}", "mcp_{server}_{tool}", "{tool} ({server} MCP Server)")
_ON_FILES: dict[str, Effect] = {
    "read": "read",
    "search": "read",
    "edit": "change",
    "move": "change",
    "delete": "destroy",
}


class Act:
    def __init__(self) -> None:
        self.title, self.kind, self.status, self.output = "", "other", "pending", ""
        self.refused = False
        self._first_title = ""  # later ones may be in the model's words
        self._input: dict[str, Any] = {}
        self._paths: tuple[str, ...] = ()
        self._rewrites: tuple[Rewrite, ...] = ()

    def learn(self, news: schema.ToolCallUpdate) -> None:
        """An empty field says nothing: a permission request often has less than the updates before it."""
        content = news.content or ()
        diffs = (it for it in content if isinstance(it, schema.FileEditToolCallContent))
        blocks = (it.content for it in content if isinstance(it, schema.ContentToolCallContent))
        self.title, self.kind, self.status = (
            news.title or self.title,
            news.kind or self.kind,
            news.status or self.status,
        )
        self.output = "\n".join(it.text for it in blocks if isinstance(it, schema.TextContentBlock)) or self.output
        self._first_title = self._first_title or self.title
        self._input |= news.raw_input if isinstance(news.raw_input, dict) else {}
        self._paths = tuple(it.path for it in news.locations or ()) or self._paths
        self._rewrites = tuple(Rewrite(it.path, it.old_text, it.new_text) for it in diffs) or self._rewrites

    def uses_one_of(self, tools: Collection[str]) -> bool:
        """Whether it is a call to Reeve's own server, which the gate meets when it arrives there."""
        titles = {form.format(server=SERVER_NAME, tool=tool) for form in _MCP_TITLES for tool in tools}
        return self.kind == "other" and self._first_title in titles

    def intent(self, cwd: str) -> Intent:
        """It is the same when the request is repeated, so it leaves out what a model might word anew."""
        if self.kind == "execute":
            return self._command(cwd)
        effect = _ON_FILES.get(self.kind)
        if effect and (paths := self._paths or tuple(it.path for it in self._rewrites)):
            title = f"{self.kind} {', '.join(paths)}"
            if effect == "read" and not self._rewrites:
                return Intent(title=title, effect=effect, reads=paths)
            effect = "change" if effect == "read" else effect
            return Intent(title=title, effect=effect, writes=paths, rewrites=self._rewrites)
        title = (
            f"{self.title} {json.dumps(self._input, ensure_ascii=False, sort_keys=True)}" if self._input else self.title
        )
        return Intent(title=title, effect="destroy" if effect == "destroy" else "opaque", reads=self._paths)

    def _command(self, cwd: str) -> Intent:
        command = self._input.get("command")
        if isinstance(command, list):
            command = shlex.join(map(str, command))
        folder = os.path.normpath(os.path.join(cwd, str(self._input.get("workdir") or self._input.get("cwd") or "")))
        elsewhere = None if folder == cwd else folder
        if isinstance(command, str) and command:
            return Intent(command=command, cwd=elsewhere)
        # The title may be the command, or only prose. Warden can find it worse than opaque, and never better.
        return Intent(command=self.title, effect="opaque", cwd=elsewhere)
