"""The terminal UI. Only `host` touches the runtime: the rest knows operations and events as JSON."""
