"""What a call would do (its effect), and whether it may (the verdict)."""
