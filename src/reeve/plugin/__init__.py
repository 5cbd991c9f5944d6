"""For those who bring an agent to Reeve."""

from reeve.agents.entry import Entry
from reeve.agents.exchange import Agent, Exchange, Outcome
from reeve.agents.registry import DiscoveryFailure, Registry, default_registry
from reeve.gate.permits import Intent

__all__ = ["Agent", "DiscoveryFailure", "Entry", "Exchange", "Intent", "Outcome", "Registry", "default_registry"]
