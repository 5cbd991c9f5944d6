"""Runs a command, passes it standard input, and ends it when that input ends.

Input ends when Reeve closes it or dies, however it dies. The engine cannot watch for that itself, because none of its
Python threads run while it loads a model.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress

_GRACE_SECONDS = 1  # enough to remove a partial download


def keep(command: list[str]) -> int:
    """The command's exit status, as a shell gives it."""
    child = subprocess.Popen(command, stdin=subprocess.PIPE)
    assert child.stdin is not None
    os.dup2(2, 1)  # the child alone now holds the output, so its death ends the stream
    with suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            child.stdin.write(line)
            child.stdin.flush()
    child.send_signal(signal.SIGINT)
    try:
        status = child.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
        status = -signal.SIGINT  # SIGKILL would read as a lack of memory
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(keep(sys.argv[1:]))
