"""Where inference comes from."""
