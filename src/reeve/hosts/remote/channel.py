"""One long-lived bash that answers requests, one at a time. `serve.sh` is its other half."""

import os
from functools import cache
from importlib.resources import files

from reeve.core.errors import ReeveError
from reeve.core.text import shorten
from reeve.hosts.remote.wire import Ended, Wire
from reeve.hosts.shell import to_bytes

Word = str | bytes | int
SHELL = "bash --norc -s"  # the same words to any login shell


class ConnectionLost(ReeveError):
    """A request was sent, and may or may not have had its effect."""


class Refused(Exception):
    """A request failed on the far side. The text is what it wrote to stderr."""

    @property
    def reason(self) -> str:
        """The system's own words, which end the first complaint."""
        return shorten(str(self).partition("\n")[0].rpartition(": ")[2], 200) or "it failed and did not say why"


class Channel:
    def __init__(self, wire: Wire, host: str, *, become: bool) -> None:
        self.wire, self.become, self._host = wire, become, host
        self._mark = _new_mark()

    async def elevate(self, password: str | None) -> None:
        """Replace the shell with root's. The password is sent only once sudo asks, or the new shell would run it."""
        mark = _new_mark()
        manner = b"-n" if password is None else b"-S -p ask%s" % mark
        # The mark is in sudo's arguments, which an error message may repeat, so the shell puts it together.
        shell = b"printf in%%s%%s %s %s; exec %s" % (mark[:8], mark[8:], SHELL.encode())
        self.wire.send(b"exec sudo %s -H -- bash --norc -c %s 2>&1\n" % (manner, quoted(shell)))
        try:
            if (await self.wire.until(mark)).endswith(b"in"):
                return
            self.wire.send(to_bytes(f"{password}\n"))
            if (await self.wire.until(mark)).endswith(b"in"):
                return
        except Ended as ending:
            raise _sudo_failure(self._host, str(ending)) from None
        raise _sudo_failure(self._host, "incorrect password")

    async def greet(self) -> None:
        self.wire.send(b"mark=%s\n%s\n" % (self._mark, _library()))
        try:
            await self.request("hello")
        except Refused as refusal:
            raise ReeveError(
                "unsupported",
                f"Reeve needs bash 4.2 or later and GNU coreutils on {self._host}: {last_words(str(refusal))}.",
            ) from None

    async def request(self, *words: Word, payload: bytes = b"") -> list[bytes]:
        self.wire.send(b"{ serve %s; }\n%s" % (b" ".join(map(quoted, words)), payload))
        try:
            reply = await self.wire.until(self._mark + b".")
        except Ended:
            raise ConnectionLost("unavailable", f"The connection to {self._host} was lost.") from None
        *fields, _, status, fault = reply.split(self._mark + b",")
        if status != b"0":
            raise Refused(fault.decode(errors="replace"))
        return fields


def quoted(word: Word) -> bytes:
    data = word if isinstance(word, bytes) else to_bytes(str(word))
    if b"\0" in data:
        raise ReeveError("invalid_argument", "A path cannot hold a NUL character.")
    return b"'%s'" % data.replace(b"'", b"'\\''")


def last_words(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return shorten(lines[-1], 300).rstrip(".") if lines else "it did not say why"


def _sudo_failure(host: str, said: str) -> ReeveError:
    if "incorrect password" in said:
        return ReeveError(
            "unauthenticated", f"The sudo password for {host} is wrong. Store the right one with `reeve secrets set`."
        )
    if "password is required" in said:
        return ReeveError(
            "permission_denied",
            f"sudo on {host} needs a password. Allow it without one (NOPASSWD), or store it with `reeve secrets set` "
            "and name it in the host's `become_password_secret` (for this machine, call it `local-sudo`).",
        )
    return ReeveError("permission_denied", f"Cannot become root on {host}: {last_words(said)}.")


def _new_mark() -> bytes:
    return os.urandom(16).hex().encode()


@cache
def _library() -> bytes:
    """Bash reads a pipe one byte at a time, so comments and indentation stay behind."""
    text = b"".join((files(__package__) / f"{name}.sh").read_bytes() for name in ("serve", "commands", "files"))
    return b"\n".join(line for line in map(bytes.strip, text.splitlines()) if line and not line.startswith(b"#"))
