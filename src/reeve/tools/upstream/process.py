"""A server on standard input and output. The SDK's own transport would leak it on a kill, and bounds nothing."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import McpServer, resolved
from reeve.tools.child import GRACE_SECONDS, Child, running
from reeve.tools.upstream.connection import MAX_MESSAGE_BYTES
from reeve.tools.upstream.discretion import without

INHERITED = ("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER")
MAX_STRAY_LINES = 1000  # in a row; a banner or a log line on the wrong stream is common, and is skipped


class Process:
    def __init__(self, entry: McpServer, env: Mapping[str, str], secret: Callable[[str], str]) -> None:
        self._command, self._cwd, self._given = entry.command, entry.cwd, resolved(entry.env, secret)
        self._env = {name: env[name] for name in INHERITED if name in env} | self._given
        self._child: Child | None = None
        self._fault = ""
        self._stray_lines = 0

    @asynccontextmanager
    async def open(self, gone: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()
        with deliver, incoming, outgoing, collect:
            async with AsyncExitStack() as stack:
                self._child = child = await self._start(stack)
                async with anyio.create_task_group() as pumps:
                    pumps.start_soon(self._read, child, deliver, gone)
                    pumps.start_soon(_write, child, collect)
                    yield incoming, outgoing
                    pumps.cancel_scope.cancel()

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

    async def _start(self, stack: AsyncExitStack) -> Child:
        program, cwd = self._expanded(self._command[0]), self._cwd and self._expanded(self._cwd)
        if cwd and not os.path.isdir(cwd):
            raise ReeveError("not_found", "its `cwd` is not a directory.")
        # Not Reeve's own directory: `npx` and `python -m` would run whatever a repository has put there.
        cwd = cwd or next(filter(os.path.isdir, (self._env.get("HOME", "/"), "/")))
        try:
            argv = [program, *self._command[1:]]
            return await stack.enter_async_context(running(argv, self._env, cwd, MAX_MESSAGE_BYTES))
        except OSError as error:
            named = "its program" if " " in program else f"`{program}`"
            advice = "`command` takes the program and then each argument as an item of its own."
            raise ReeveError("unavailable", f"{named} cannot start: {error.strerror}. {advice}") from None
        except ValueError:
            raise ReeveError("invalid_argument", "its `command` or `env` holds a NUL character.") from None

    def _expanded(self, path: str) -> str:
        return self._env.get("HOME", "~") + path[1:] if path.partition("/")[0] == "~" else path

    async def _read(self, child: Child, deliver: ObjectSendStream[SessionMessage], gone: Callable[[], None]) -> None:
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


async def _write(child: Child, collect: ObjectReceiveStream[SessionMessage]) -> None:
    assert child.stdin
    async for sent in collect:
        with suppress(OSError):  # the reader sees the server go
            child.stdin.write(sent.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await child.stdin.drain()
