"""Claude Code and Codex, with their own tools off and Reeve's on."""
