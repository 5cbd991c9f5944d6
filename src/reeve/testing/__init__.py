"""A scripted model, for testing what drives Reeve."""
