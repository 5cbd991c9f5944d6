"""The HTTP surface: `reeve serve`."""
