"""Frozen values, events, errors and config: the words that every other layer shares."""
