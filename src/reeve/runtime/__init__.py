"""Threads and turns: who drives them, and how they start, wait, resume and end."""
