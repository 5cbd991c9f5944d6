"""A server on standard input and output. The SDK's own transport would leak it on a kill, and bounds nothing."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import McpServer, resolved
from reeve.hosts.host import Capture
from reeve.tools.capture import capture_text
from reeve.tools.upstream.connection import MAX_MESSAGE_BYTES
from reeve.tools.upstream.discretion import without

INHERITED = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER")
MAX_STRAY_LINES = 1000  # in a row; a banner or a log line on the wrong stream is common, and is skipped
GRACE_SECONDS = 1
_STDERR_BYTES = 1000
# It is told a process group, and ends it when its input closes, as that does however Reeve dies.
_WATCHDOG = (
    f'read group || exit; read _; kill -s TERM -- "-$group" && sleep {GRACE_SECONDS} && kill -s KILL -- "-$group"'
)


class Process:
    def __init__(self, entry: McpServer, env: Mapping[str, str], secret: Callable[[str], str]) -> None:
        self._command, self._cwd, self._given = entry.command, entry.cwd, resolved(entry.env, secret)
        self._env = {name: env[name] for name in INHERITED if name in env} | self._given
        self._child: _Child | None = None
        self._fault = ""
        self._stray_lines = 0

    @asynccontextmanager
    async def open(self, gone: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()
        with deliver, incoming, outgoing, collect, _watchdog() as watch:
            self._child = child = await self._start()
            try:
                watch(child.pid)
                async with anyio.create_task_group() as pumps:
                    pumps.start_soon(self._read, child, deliver, gone)
                    pumps.start_soon(_write, child, collect)
                    yield incoming, outgoing
                    pumps.cancel_scope.cancel()
            finally:
                with anyio.CancelScope(shield=True):
                    await child.end()

    def explain(self, error: BaseException, otherwise: str) -> str:
        if self._child is None:
            return otherwise
        values = [*self._command[1:], *self._given.values()]
        why = self._fault or self._child.ending or without(values, otherwise)
        if self._stray_lines and not self._fault:
            why += " What it wrote on standard output is not MCP."
        if tail := self._child.stderr_tail().strip():
            why += f" Its standard error ends:\n{without(values, tail)}\n"
        return why

    def never_arrived(self, error: BaseException) -> bool:
        return False

    async def _start(self) -> "_Child":
        loop = asyncio.get_running_loop()
        program, cwd = self._expanded(self._command[0]), self._cwd and self._expanded(self._cwd)
        if cwd and not os.path.isdir(cwd):
            raise ReeveError("not_found", "its `cwd` is not a directory.")
        # Not Reeve's own directory: `npx` and `python -m` would run whatever a repository has put there.
        cwd = cwd or next(filter(os.path.isdir, (self._env.get("HOME", "/"), "/")))
        try:
            _, child = await loop.subprocess_exec(
                lambda: _Child(loop), program, *self._command[1:], env=self._env, cwd=cwd, start_new_session=True
            )
        except OSError as error:
            named = "its program" if " " in program else f"`{program}`"
            advice = "`command` takes the program and then each argument as an item of its own."
            raise ReeveError("unavailable", f"{named} cannot start: {error.strerror}. {advice}") from None
        except ValueError:
            raise ReeveError("invalid_argument", "its `command` or `env` holds a NUL character.") from None
        return child

    def _expanded(self, path: str) -> str:
        return self._env.get("HOME", "~") + path[1:] if path.partition("/")[0] == "~" else path

    async def _read(self, child: "_Child", deliver: ObjectSendStream[SessionMessage], gone: Callable[[], None]) -> None:
        assert child.stdout
        async with deliver:
            try:
                while self._stray_lines <= MAX_STRAY_LINES and (line := await child.stdout.readline()):
                    if message := self._parse(line):
                        await deliver.send(message)
            except ValueError:
                self._fault = f"it sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB."
            except anyio.BrokenResourceError:
                return
            if self._stray_lines > MAX_STRAY_LINES:
                self._fault = "what it writes on standard output is not MCP."
            gone()
            if not self._fault:
                await child.wait(GRACE_SECONDS)  # so that the calls in flight can be told its exit status

    def _parse(self, line: bytes) -> SessionMessage | None:
        try:
            text = line.decode("utf-8-sig", errors="replace")
            message = jsonrpc_message_adapter.validate_json(text, by_name=False)
        except ValueError:
            self._stray_lines += 1
            return None
        self._stray_lines = 0
        return SessionMessage(message)


class _Child(asyncio.subprocess.SubprocessStreamProtocol):
    """asyncio's `Process` reports an exit only once the pipes close, and a grandchild can keep them open."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(MAX_MESSAGE_BYTES, loop)
        self.ending = ""  # set only if it exits unasked
        self._asked = False
        self._exited: asyncio.Future[None] = loop.create_future()
        self._stderr, self._stderr_size = b"", 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._process: asyncio.SubprocessTransport = transport
        self.pid = self._process.get_pid()

    def pipe_data_received(self, fd: int, data: Any) -> None:
        if fd == 2:
            self._stderr, self._stderr_size = (self._stderr + data)[-_STDERR_BYTES:], self._stderr_size + len(data)
        else:
            super().pipe_data_received(fd, data)

    def process_exited(self) -> None:
        code = self._process.get_returncode() or 0
        if not self._asked:
            self.ending = f"it exited with status {code}." if code >= 0 else f"it was ended by signal {-code}."
        self._signal(signal.SIGKILL)  # whatever it leaves behind
        self._exited.set_result(None)
        super().process_exited()

    def stderr_tail(self) -> str:
        gap = self._stderr_size - len(self._stderr)
        return capture_text(Capture(gap=gap, tail=self._stderr))

    async def wait(self, timeout: float) -> bool:
        await asyncio.wait([self._exited], timeout=timeout)
        return self._exited.done()

    async def end(self) -> None:
        assert self.stdin
        self._asked = True
        self.stdin.close()
        try:
            if not await self.wait(GRACE_SECONDS):
                self._signal(signal.SIGTERM)
                await self.wait(GRACE_SECONDS)
        finally:
            self._signal(signal.SIGKILL)
            await self.wait(GRACE_SECONDS)
            self._process.close()

    def _signal(self, number: int) -> None:
        if not self._exited.done():  # after that, the group's number may be another's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)


async def _write(child: _Child, collect: ObjectReceiveStream[SessionMessage]) -> None:
    assert child.stdin
    async for sent in collect:
        with suppress(OSError):  # the reader sees the server go
            child.stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await child.stdin.drain()


@contextmanager
def _watchdog() -> Iterator[Callable[[int], object]]:
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    ) as watchdog:
        try:
            lifeline = watchdog.stdin
            assert lifeline
            yield lambda group: lifeline.write(b"%d\n" % group)
        finally:
            watchdog.kill()
