"""The ACP surface: Reeve as an editor's agent."""
