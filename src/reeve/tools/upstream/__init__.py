"""The tools of configured MCP servers, as tools of Reeve."""
