"""Where inference and rulebooks come from."""
