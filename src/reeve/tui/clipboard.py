"""Copying through a program, for the terminals and multiplexers that ignore the escape sequence for it."""

import asyncio
import os
import subprocess
from contextlib import suppress

# Each with the variable which shows that it would reach the person's clipboard.
_PROGRAMS = (
    ("TMUX", ("tmux", "load-buffer", "-w", "-")),
    ("WAYLAND_DISPLAY", ("wl-copy",)),
    ("DISPLAY", ("xclip", "-selection", "clipboard")),
    ("TERM_PROGRAM", ("pbcopy",)),
)


async def copy(text: str) -> None:
    await asyncio.to_thread(_run_each, text.encode())


def _run_each(data: bytes) -> None:
    for variable, argv in _PROGRAMS:
        if os.environ.get(variable):
            with suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(argv, input=data, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=2)
