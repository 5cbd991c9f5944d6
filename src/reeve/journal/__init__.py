"""The append-only record of every thread, and the lookup tables that follow it."""
