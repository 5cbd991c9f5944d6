"""The runtime's end of the socket to the UI. `channel` describes the messages."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress

import msgspec

from reeve.control.control import Control
from reeve.control.principals import Principal
from reeve.core.errors import explained
from reeve.core.launch import LaunchError
from reeve.runtime.dispatch import InProcess
from reeve.runtime.feed import feed_line
from reeve.runtime.node import Node
from reeve.tui.channel import LONGEST_LINE, messages
from reeve.tui.link import Json


class Host:
    """Drives the turns that the UI sets going, for as long as the UI is there."""

    def __init__(self, node: Node) -> None:
        self._drivers, self._principal = InProcess(node, on_ask="prompt"), Principal(node.store.user, "tui")
        self._control = Control(node, self)
        self.greeted = asyncio.Event()  # the UI is on screen
        self.threads: list[str] = []  # those that it has driven, the latest last

    def wake(self, thread_id: str) -> None:
        self.threads = [*(it for it in self.threads if it != thread_id), thread_id]
        self._drivers.wake(thread_id)

    async def aclose(self) -> None:
        await self._control.aclose()
        await self._drivers.aclose()

    async def serve(self, connection: socket.socket) -> None:
        """Until the UI has gone."""
        reader, writer = await asyncio.open_unix_connection(sock=connection, limit=LONGEST_LINE)
        requests: dict[int, asyncio.Task[None]] = {}
        with closing(writer):
            async with asyncio.TaskGroup() as tasks:
                async for message in messages(reader):
                    self.greeted.set()
                    if ended := requests.pop(message["id"], None):
                        ended.cancel()
                    else:
                        requests[message["id"]] = tasks.create_task(self._reply(message, writer))
                for request in requests.values():
                    request.cancel()

    async def _reply(self, request: Json, writer: asyncio.StreamWriter) -> None:
        async def send(**reply: object) -> None:
            writer.write(msgspec.json.encode({"id": request["id"], **reply}) + b"\n")
            await writer.drain()
            await asyncio.sleep(0)  # nothing else yields while a long history goes to a quick reader

        with suppress(ConnectionError):
            try:
                async with aclosing(self._results(request)) as results:
                    async for result in results:
                        await send(result=result)
            except ConnectionError:
                raise
            except Exception as cause:
                error = explained(cause)
                said = error.detail if isinstance(error, LaunchError) and error.detail else error.message
                await send(error={"kind": error.kind, "message": said.encode(errors="replace").decode()})

    async def _results(self, request: Json) -> AsyncGenerator[object]:
        if "call" in request:
            yield await self._control.call(self._principal, request["call"], request["arguments"])
            return
        node = self._control.node
        thread_id = node.journal.thread(request["follow"]).id
        async with aclosing(node.feed.subscribe(thread_id, request["after"])) as items:
            async for item in items:
                yield feed_line(thread_id, item)
