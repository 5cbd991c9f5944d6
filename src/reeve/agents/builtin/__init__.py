"""Reeve's own operations agent."""
