"""Agents that speak the Agent Client Protocol, with Reeve in the place of their editor."""
