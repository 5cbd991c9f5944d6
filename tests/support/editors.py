"""An editor made of the ACP SDK's client, connected to a real `reeve acp`. Tests use it without `await`."""

import asyncio
import queue
import socket
import threading
from concurrent.futures import Future

import acp
from acp import schema


class Request:
    """A permission request that the editor is showing."""

    def __init__(self, call, options):
        self.call, self.options, self.reply = call, options, Future()
        self.text = "\n".join(it.content.text for it in call.content if it.type == "content")

    def choose(self, option_id):
        self.reply.set_result(schema.AllowedOutcome(outcome="selected", option_id=option_id))

    def cancel(self):
        self.reply.set_result(schema.DeniedOutcome(outcome="cancelled"))


class Editor:
    def __init__(self, reeve, *arguments):
        self._reeve, self._requests = reeve, queue.SimpleQueue()
        self.updates, self.session = [], None
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.child = reeve.start("acp", *arguments, stdin=theirs, stdout=theirs)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._soon(self._connect()).result()
        self.about = self.do("initialize", protocol_version=acp.PROTOCOL_VERSION)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """End the agent's input, and give what it wrote to standard error."""
        if self._loop.is_closed():
            return ""
        self._soon(self._disconnect()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        errors = self.child.communicate(timeout=60)[1]
        assert "Traceback" not in errors, errors
        return errors

    def do(self, method, *arguments, **named):
        """Any method of the SDK's connection."""
        return self._soon(getattr(self._agent, method)(*arguments, **named)).result(60)

    def call(self, operation, /, **arguments):
        """An operation from the table. A failure is an `acp.RequestError` whose `data` has its kind."""
        return self.do("ext_method", "reeve/call", {"operation": operation, "arguments": arguments})

    def new(self, *servers):
        opened = self.do("new_session", cwd=str(self._reeve.work), mcp_servers=list(servers))
        self.session = opened.session_id
        return opened

    def load(self, session, *servers):
        self.session = session
        return self.do("load_session", cwd=str(self._reeve.work), session_id=session, mcp_servers=list(servers))

    def begin(self, *blocks):
        """A future of the stop reason."""

        async def prompt():
            written = [schema.TextContentBlock(text=it) if isinstance(it, str) else it for it in blocks]
            return (await self._agent.prompt(session_id=self.session, prompt=written)).stop_reason

        return self._soon(prompt())

    def prompt(self, *blocks):
        return self.begin(*blocks).result(60)

    def cancel(self):
        self.do("cancel", session_id=self.session)

    def request(self):
        return self._requests.get(timeout=60)

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self, speaker="agent_message"):
        return "".join(update.content.text for update in self.of(f"{speaker}_chunk"))

    def calls(self):
        """Each call as it is now drawn, in the order in which they appeared."""
        drawn = {}
        for update in list(self.updates):
            if update.session_update == "tool_call":
                assert update.tool_call_id not in drawn
                drawn[update.tool_call_id] = update
            elif update.session_update == "tool_call_update":
                changes = {name: getattr(update, name) for name in update.model_fields_set}
                drawn[update.tool_call_id] = drawn[update.tool_call_id].model_copy(update=changes)
        return list(drawn.values())

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self._requests.put(request := Request(tool_call, options))
        return schema.RequestPermissionResponse(outcome=await asyncio.wrap_future(request.reply))

    def _soon(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _connect(self):
        reader, self._writer = await asyncio.open_connection(sock=self._socket)
        self._agent = acp.connect_to_agent(self, self._writer, reader)

    async def _disconnect(self):
        await self._agent.close()
        self._writer.transport.abort()
        await asyncio.sleep(0)
