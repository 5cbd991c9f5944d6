"""The MCP surface: Reeve's tools and operations for any MCP client."""
