"""An ACP agent as the registry knows it."""

import os
import shutil
from collections.abc import Mapping

from reeve.agents.entry import Entry
from reeve.agents.exchange import Exchange
from reeve.core.agent_config import AgentConfig


class AcpAgent:
    def __init__(self, config: AgentConfig, env: Mapping[str, str]) -> None:
        self._config, self._env = config, env

    def why_unavailable(self) -> str:
        if self._program():
            return ""
        if " " in self._config.acp[0]:
            return "Its program was not found. `acp` takes the program and then each argument as an item of its own."
        return f"`{self._config.acp[0]}` was not found. Install it on PATH, or give its absolute path in `acp`."

    async def run(self, exchange: Exchange) -> None:
        from reeve.agents.acp.hosting import host

        await host(exchange, self._program() or self._config.acp[0], self._config)

    def _program(self) -> str | None:
        """Never one that is found relative to the workspace, where a repository could have put it."""
        named = self._config.acp[0]
        found = "\0" not in named and shutil.which(os.path.expanduser(named), path=self._env.get("PATH"))
        return found if found and os.path.isabs(found) else None


def acp_entry(name: str, config: AgentConfig, env: Mapping[str, str]) -> Entry:
    agent = AcpAgent(config, env)
    return Entry(
        name=name,
        agent=agent,
        description=f"{os.path.basename(config.acp[0].partition(' ')[0])}, over the Agent Client Protocol",
        kind="external",
        capabilities=("streaming", "tools", "questions", "resume"),
        why_unavailable=agent.why_unavailable,
    )
