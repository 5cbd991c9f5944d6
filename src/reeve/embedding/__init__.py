"""The Python surface: Reeve inside another program."""
