"""Isolation through bubblewrap: fresh namespaces for each command, over this machine's own files."""

import os
import sys
from collections.abc import Mapping

from reeve.hosts.sandbox.cell import Door, find_program, trusted_path
from reeve.hosts.sandbox.layout import Layout, Mount

_SOCKET = "/dev/reeve-proxy"
_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent", "--ro-bind", "/", "/")
# Root could write the kernel's settings even without capabilities.
_KERNEL = {"/proc": ["--proc", "/proc", "--remount-ro", "/proc"], "/dev": ["--dev", "/dev"]}


class Bubblewrap:
    def __init__(self, layout: Layout, env: Mapping[str, str]) -> None:
        self._layout, self._path, self._argv = layout, trusted_path(env, layout), list[str]()

    async def open(self) -> bool:
        if self._argv:
            return False
        advice = 'Install bubblewrap (Linux only), or set sandbox_runtime = "podman" or "docker" and a sandbox_image.'
        self._argv = [find_program("bwrap", self._path, advice), *_ISOLATION]
        return True

    def door(self, spool: str) -> Door:
        mounts, socket = self._layout.mounts(), f"{spool}/proxy"
        argv = [*self._argv, *(word for mount in mounts for word in _options(mount)), "--ro-bind", socket, _SOCKET]
        for mount in mounts:  # last, since a grant may need a mount point inside
            argv += ["--remount-ro", mount.path] if mount.access == "hidden" and mount.is_folder else []
        return Door(
            argv=[*argv, "--chdir", "/", "bash"],
            env={"PATH": f"{self._path}:{os.defpath}".lstrip(":")},
            python=os.path.realpath(sys.executable),
            socket=socket,
            socket_inside=_SOCKET,
        )

    async def close(self) -> None:
        self._argv = []


def _options(mount: Mount) -> list[str]:
    if mount.access in ("read", "write"):
        return ["--bind" if mount.access == "write" else "--ro-bind", mount.path, mount.path]
    if mount.is_folder:
        return _KERNEL.get(mount.path, ["--tmpfs", mount.path])
    return ["--ro-bind", os.devnull, mount.path]
