"""The `reeve` command: it parses arguments, calls the runtime and prints."""
