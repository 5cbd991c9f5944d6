"""Reaching a file from outside the sandbox with no more rights than a command has inside it."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from reeve.hosts.local import Use
from reeve.hosts.sandbox.layout import Layout

_CAPABILITIES_V3 = 0x20080522


@contextmanager
def confined(layout: Layout, path: str, use: Use) -> Iterator[str]:
    """A name for the path, if the layout allows this use of it. The last component is never followed."""
    path = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)))
    layout.require(path, change=use not in ("read", "list"))
    with ExitStack() as stack:
        if sys.platform == "linux" and os.geteuid() == 0:
            stack.enter_context(_without_capabilities())
        if use != "restore":  # which may have to remove the parents, too
            path = stack.enter_context(_pinned(path, use))
        yield path


@contextmanager
def _pinned(path: str, use: Use) -> Iterator[str]:
    """A name that goes through the open parent, since a running command may swap any folder for a link."""
    if sys.platform != "linux":  # only /proc gives such a name
        yield path
        return
    *folders, name = [*filter(None, path.split("/")), *(["."] if use == "list" or path == "/" else [])]
    parent = os.open("/", os.O_PATH)
    try:
        for depth, folder in enumerate(folders):
            if use == "create" and not os.access(folder, os.F_OK, dir_fd=parent):
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=parent)
            try:
                inner = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
            except FileNotFoundError:
                if use == "create":
                    raise
                # Just as absent, but under a name that no command can guess and bring into being.
                name = os.path.join(os.urandom(16).hex(), *folders[depth + 1 :], name)
                break
            os.close(parent)
            parent = inner
        yield f"/proc/self/fd/{parent}/{name}"
    finally:
        os.close(parent)


@contextmanager
def _without_capabilities() -> Iterator[None]:
    """Root passes every check of permissions, but not in the sandbox. Capabilities belong to the calling thread."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    header, held = (ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()
    libc.capget(header, held)
    if libc.capset(header, (ctypes.c_uint32 * 6)(0, held[1], held[2], 0, held[4], held[5])):
        raise OSError(ctypes.get_errno(), "Root's capabilities cannot be set aside")
    try:
        yield
    finally:
        libc.capset(header, held)
