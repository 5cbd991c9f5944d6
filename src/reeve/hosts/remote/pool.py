"""The channels to one machine: opened on demand, shared up to a cap, and closed when they go unused."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from reeve.core.errors import ReeveError
from reeve.hosts.remote.channel import Channel, Refused, Word
from reeve.hosts.remote.wire import Wire

IDLE_S = 120.0
GREETING_S = 60.0


class Transport(Protocol):
    async def shell(self) -> Wire:
        """A new bash that reads commands from the wire."""

    async def hang_up(self) -> None:
        """No shell is in use. Another may still be asked for."""


class Pool:
    def __init__(
        self,
        host: str,
        transport: Transport,
        limit: int,
        sudo_password: Callable[[], str | None],
        idle_s: float = IDLE_S,
    ) -> None:
        self.host = host
        self._transport, self._sudo_password, self._limit, self._idle_s = transport, sudo_password, limit, idle_s
        self._turns, self._opening = asyncio.Semaphore(limit), asyncio.Lock()
        self._idle: list[Channel] = []
        self._busy = 0
        self._loop: asyncio.AbstractEventLoop | None = None  # for a chore that is given from outside it
        self._wrong: tuple[str | None, ReeveError] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Task[None]] = set()

    async def request(self, *words: Word, become: bool, payload: bytes = b"") -> list[bytes]:
        self._loop = asyncio.get_running_loop()
        async with self._turns:
            self._busy += 1
            try:
                return await self._exchange(self._take(become) or await self._open(become), words, payload)
            finally:
                self._busy -= 1
                self._rest_later()

    def connected(self, *, become: bool) -> bool:
        return bool(self._busy) or any(it.become == become and it.wire.alive for it in self._idle)

    def chore(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Work that goes on if its caller does not, and that `close` waits for."""
        task = (self._loop or asyncio.get_running_loop()).create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    async def settle(self) -> None:
        while self._chores:
            await asyncio.gather(*self._chores, return_exceptions=True)
            await asyncio.sleep(0)

    async def close(self) -> None:
        for task in self._chores:
            task.cancel()
        await self.settle()
        if self._timer:
            self._timer.cancel()
        await self._disconnect()

    async def _exchange(self, channel: Channel, words: tuple[Word, ...], payload: bytes) -> list[bytes]:
        try:
            fields = await channel.request(*words, payload=payload)
        except Refused:
            self._idle.append(channel)
            raise
        except BaseException:  # its reply may still come, and would be taken for the next one
            self.chore(channel.wire.close())
            raise
        self._idle.append(channel)
        return fields

    def _take(self, become: bool) -> Channel | None:
        for channel in [it for it in self._idle if not it.wire.alive]:
            self._idle.remove(channel)
            self.chore(channel.wire.close())
        found = next((it for it in reversed(self._idle) if it.become == become), None)
        if found:
            self._idle.remove(found)
        return found

    async def _open(self, become: bool) -> Channel:
        # One at a time, so that a wrong password is tried once and not by every call that is waiting.
        async with self._opening:
            if channel := self._take(become):
                return channel
            if self._idle and len(self._idle) + self._busy > self._limit:
                await self._idle.pop(0).wire.close()
            channel = Channel(await self._transport.shell(), self.host, become=become)
            try:
                await self._introduce(channel)
            except BaseException:
                self.chore(channel.wire.close())
                raise
            return channel

    async def _introduce(self, channel: Channel) -> None:
        try:
            async with asyncio.timeout(GREETING_S):
                if channel.become:
                    await self._elevate(channel)
                await channel.greet()
        except TimeoutError:
            who = "sudo" if channel.become else "The shell"
            raise ReeveError("deadline_exceeded", f"{who} on {self.host} did not answer in {GREETING_S:g} s.") from None

    async def _elevate(self, channel: Channel) -> None:
        """A password that was refused is not tried again, as a few failures can lock the account."""
        password = self._sudo_password()
        if self._wrong and self._wrong[0] == password:
            raise self._wrong[1]
        try:
            await channel.elevate(password)
        except ReeveError as error:
            if error.kind == "unauthenticated":
                self._wrong = password, error
            raise

    def _rest_later(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(self._idle_s, lambda: self.chore(self._rest()))

    async def _rest(self) -> None:
        async with self._opening:
            if not self._busy:
                await self._disconnect()

    async def _disconnect(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(channel.wire.close() for channel in idle))
        await self._transport.hang_up()
