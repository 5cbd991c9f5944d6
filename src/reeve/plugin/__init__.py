"""For those who bring an agent to Reeve: in its own process through the registry, or as a program through `serve`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reeve.agents.entry import Entry
    from reeve.agents.exchange import Agent, Exchange
    from reeve.agents.registry import DiscoveryFailure, Registry, default_registry
    from reeve.gate.permits import Intent, Outcome
    from reeve.plugin.exchange import PluginExchange
    from reeve.plugin.program import serve

__all__ = [
    "Agent",
    "DiscoveryFailure",
    "Entry",
    "Exchange",
    "Intent",
    "Outcome",
    "PluginExchange",
    "Registry",
    "default_registry",
    "serve",
]

# Loaded on use: a program needs no registry, and an agent in Reeve's process needs no server.
_MODULES = {
    "Agent": "agents.exchange",
    "DiscoveryFailure": "agents.registry",
    "Entry": "agents.entry",
    "Exchange": "agents.exchange",
    "Intent": "gate.permits",
    "Outcome": "gate.permits",
    "PluginExchange": "plugin.exchange",
    "Registry": "agents.registry",
    "default_registry": "agents.registry",
    "serve": "plugin.program",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'reeve.plugin' has no attribute {name!r}")
    return getattr(import_module(f"reeve.{_MODULES[name]}"), name)
