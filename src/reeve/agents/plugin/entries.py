"""Plugins as the registry knows them. This starts none, and loads nothing of the protocol."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from reeve.agents.entry import Entry
from reeve.agents.exchange import Exchange
from reeve.core.agent_config import AgentConfig
from reeve.hosts.sandbox.resident import runtimes

_PROGRAM = re.compile(r"(reeve-agent|deputy-plugin|deputy-agent)-([A-Za-z0-9][\w.-]{0,63})", re.ASCII)
_CAPABILITIES = ("streaming", "resume")


class Plugin:
    def __init__(self, config: AgentConfig, program: str = "") -> None:
        self._config, self._program = config, program

    async def run(self, exchange: Exchange) -> None:
        from reeve.agents.plugin import external, remote, sandboxed, session

        config = self._config
        reach = (
            remote.reach if config.url else sandboxed.reach if config.image else partial(external.reach, self._program)
        )
        await session.converse(exchange, config, reach(exchange, config))


def programs(env: Mapping[str, str]) -> dict[str, str]:
    """By agent's name, the first on the PATH. A relative folder would let any repository supply one."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isabs, env.get("PATH", os.defpath).split(os.pathsep)):
        with suppress(OSError):
            # In reverse, so that Reeve's own prefix comes first.
            for match in filter(None, map(_PROGRAM.fullmatch, sorted(os.listdir(folder), reverse=True))):
                if os.path.isfile(path := os.path.join(folder, match[0])) and os.access(path, os.X_OK):
                    found.setdefault(match[2], path)
    return found


def external(name: str, program: str, config: AgentConfig | None) -> Entry:
    agent = Plugin(config or AgentConfig(), program)
    return Entry(name=name, agent=agent, kind="external", description=program, capabilities=_CAPABILITIES)


def configured(name: str, config: AgentConfig, env: Mapping[str, str]) -> Entry:
    if config.url:
        return Entry(name=name, agent=Plugin(config), kind="remote", description=config.url, capabilities=_CAPABILITIES)
    return Entry(
        name=name,
        agent=Plugin(config),
        kind="sandboxed",
        description=f"{config.image} in a container. Available runtimes: {', '.join(runtimes(env)) or 'none'}",
        # A container's network is all or nothing, so with one it cannot keep to a profile's allowlist.
        capabilities=_CAPABILITIES if config.network else (*_CAPABILITIES, "sandbox"),
        why_unavailable=partial(_missing_runtime, config, env),
    )


def _missing_runtime(config: AgentConfig, env: Mapping[str, str]) -> str:
    if not (available := runtimes(env)):
        return "No container runtime is on PATH. Install podman or docker."
    if config.runtime and config.runtime not in available:
        return f"{config.runtime} is not installed. Available runtimes: {', '.join(available)}."
    return ""
