"""The local host, with its commands and its file operations confined."""

import asyncio
import marshal
import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path

from reeve.core.config import Profile
from reeve.core.home import Home
from reeve.core.ids import new_id
from reeve.hosts.host import Command, Location, Outcome
from reeve.hosts.link import Launch, interpreter_environment
from reeve.hosts.local import GRACE_S, LocalHost, T, Use
from reeve.hosts.sandbox.bubblewrap import Bubblewrap
from reeve.hosts.sandbox.cell import Cell, unenforceable
from reeve.hosts.sandbox.container import Container
from reeve.hosts.sandbox.files import confined
from reeve.hosts.sandbox.layout import Layout, plan
from reeve.hosts.sandbox.probe import SOUND, probe
from reeve.hosts.sandbox.proxy import read_refusals
from reeve.hosts.shell import UNATTENDED, shell_input, to_bytes
from reeve.hosts.spool import Witness

OnRefusal = Callable[[str, str, int], None]  # call id, host, port
PROBE_S = 60
# Bash's own, and proxies that cannot be reached from inside.
_NEVER_PASSED = r"(?i:(?:https?|all|no|ftp)_proxy)|SHELLOPTS|BASH\w*|E?UID|PPID|(?:OLD)?PWD|SHLVL|_"
# These describe this machine's programs, not an image's.
_NOT_FOR_IMAGES = r"PATH|SHELL|LANG|LC_\w+|(?:DY)?LD_\w+|PYTHON(?:HOME|PATH)|VIRTUAL_ENV|SSL_CERT_\w+|\w+_CA_BUNDLE"


async def check(profile: Profile, cwd: str, env: Mapping[str, str], home: Home) -> None:
    """Start the profile's sandbox once, and raise a `ReeveError` unless it isolates."""
    host = SandboxedHost(profile, cwd, env, home, lambda *_: None)
    try:
        await host.verify()
    finally:
        await host.close()


class SandboxedHost(LocalHost):
    """Starts nothing until it is used. `on_refusal` hears of each destination once a call, as output is collected."""

    _starts_early = False  # a sandbox is laid out for each command

    def __init__(
        self,
        profile: Profile,
        cwd: str,
        env: Mapping[str, str],
        home: Home,
        on_refusal: OnRefusal,
        *,
        grace_s: float = GRACE_S,
    ) -> None:
        super().__init__(os.path.realpath(cwd), env, home.path, grace_s=grace_s)
        self._profile, self._private, self._on_refusal = profile, (str(home.path), str(home.key)), on_refusal
        self._opened: Cell | None = None
        self._opening = asyncio.Lock()
        self._reported: set[tuple[str, str, int]] = set()

    async def verify(self) -> None:
        """No command enters a sandbox that has not been looked at from inside."""
        async with self._opening:
            cell = self._opened = self._opened or self._new_cell()
            try:
                if await cell.open():
                    await self._probe()
            except BaseException as error:
                self._opened = None
                await cell.close()
                if isinstance(error, OSError):
                    raise unenforceable(f"{error}.") from None
                raise

    async def prepare(self, call_id: str) -> str:
        await self.verify()
        return await super().prepare(call_id)

    async def recover(self, witness: str, *, stop: bool) -> Outcome | None:
        outcome = await super().recover(witness, stop=stop)
        self._report(Witness.parse(witness))
        return outcome

    async def peek(self, witness: str) -> Outcome:
        outcome = await super().peek(witness)
        self._report(Witness.parse(witness))
        return outcome

    async def locate(self, path: str) -> Location:
        location = await super().locate(path)
        if self._layout.rule(location.entry).access in ("read", "write"):
            return location
        return Location(location.named, location.entry, location.entry)  # where a hidden link leads is hidden too

    async def close(self) -> None:
        await super().close()
        if self._opened:
            await self._opened.close()

    def _launch(self, command: Command, attempt: Witness) -> Launch:
        if not self._opened:
            raise unenforceable("it failed after this call was prepared. Try again.")
        door = self._opened.door(attempt.folder)
        inside = ["--norc", "-c", _source("inside.sh"), "sandbox", command.cwd or self._cwd]
        argv = [*door.argv, *inside, door.python, _source("relay.py"), door.socket_inside]
        script = self._exports + shell_input(command.script)
        request = (argv, door.env, script, door.socket, self._profile.sandbox_network, _refusals(attempt))
        keeper = [sys.executable, "-EsS", str(Path(__file__).with_name("keeper.py"))]
        return Launch(keeper, interpreter_environment(), "/", marshal.dumps(request), door.lifeline)

    def _at(self, path: str, use: Use, work: Callable[[str], T]) -> T:
        with confined(self._layout, path, use) as name:
            return work(name)

    def _new_cell(self) -> Cell:
        if self._profile.sandbox_runtime == "bubblewrap":
            return Bubblewrap(self._layout, self._env)
        temp = next((root for root in self._spool_roots if os.access(root, os.W_OK)), "/tmp")
        return Container(self._profile, self._layout, self._env, temp)

    async def _probe(self) -> None:
        command = Command(script=probe(self._profile, self._layout), cwd=None, timeout_s=PROBE_S)
        outcome = await self.run(command, await super().prepare(new_id("call")))
        if outcome.release:
            outcome.release()
        if outcome.stdout.head != SOUND:
            said = " ".join(outcome.stderr.head.decode(errors="replace").split())[-600:]
            raise unenforceable(said or outcome.fault or f"a first command ended with status {outcome.code}.")

    def _report(self, attempt: Witness) -> None:
        for host, port in read_refusals(_refusals(attempt)):
            if (refusal := (attempt.call_id, host, port)) not in self._reported:
                self._reported.add(refusal)
                self._on_refusal(*refusal)

    @cached_property
    def _layout(self) -> Layout:
        return plan(self._profile, self._cwd, self._env, self._private, self._spool_roots)

    @cached_property
    def _exports(self) -> bytes:
        """The environment goes in with the script, since an engine would take it only as arguments or in a file."""
        left_out = _NEVER_PASSED + ("" if self._profile.sandbox_runtime == "bubblewrap" else f"|{_NOT_FOR_IMAGES}")
        env = {name: value for name, value in self._env.items() if not re.fullmatch(left_out, name)}
        words = [
            f"{name}=" + shlex.quote(value).replace("\n", "'$'\\n''")
            for name, value in (env | UNATTENDED | {"TMPDIR": "/tmp"}).items()
            if name.isascii() and name.isidentifier()
        ]
        return to_bytes(f"export {' '.join(words)}; ")


def _refusals(attempt: Witness) -> str:
    return f"{attempt.folder}/refusals"


@cache
def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
