"""The hook through which Warden judges the calls of a user's own Claude Code. It starts anew for each call."""

BLOCK = 2  # the one exit status with which Claude Code does not run the call
DEADLINE_SECONDS = 20
