"""The methods that an editor calls, and the life of its connection."""

import os
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, aclosing
from importlib.metadata import version
from typing import Any

import msgspec
from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from reeve.acp import modes
from reeve.acp.editor import Editor, Json, Operations
from reeve.acp.errors import NO_METHOD, rpc_error
from reeve.acp.prompts import prompt_text
from reeve.acp.servers import GuestServers
from reeve.acp.session import Session
from reeve.acp.wire import Stdio
from reeve.control.control import Control
from reeve.control.operation import CONTRACT
from reeve.control.operations.threads import ThreadPage
from reeve.core.errors import ConfigError, ReeveError, explained
from reeve.core.tasks import race, together
from reeve.core.text import shorten
from reeve.journal.state import ThreadState
from reeve.runtime.dispatch import InProcess
from reeve.runtime.node import Node
from reeve.runtime.results import Thread
from reeve.runtime.settings import Launch

CALL = "_reeve/call"
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {"list": {}, "close": {}},
    "_meta": {"reeve": {"call": CALL, "contract": CONTRACT}},
}


class OperationCall(BaseModel):
    operation: str
    arguments: Any = {}


async def serve(node: Node, *, profile: str | None = None, model: str | None = None) -> None:
    """Until the editor goes. Turns under way stay resumable, and their commands keep running."""
    wire, dispatcher = Stdio(), InProcess(node, on_ask="prompt")
    async with AsyncExitStack() as stack:
        control = await stack.enter_async_context(aclosing(Control(node, dispatcher)))
        agent = await stack.enter_async_context(aclosing(Agent(control, wire, profile, model)))
        stack.push_async_callback(dispatcher.aclose)  # before the editor's servers go, or their calls would fail
        await race(agent.connection.main_loop(), wire.broken.wait())


class Agent:
    def __init__(self, control: Control, wire: Stdio, profile: str | None, model: str | None) -> None:
        """`profile` and `model` are for a thread's first turn."""
        self.connection = Connection(self._handle, wire, listening=False)
        self._node, self._operations, self._servers = control.node, Operations(control), GuestServers(control.node)
        self._profile, self._model = profile, model
        self._sessions: dict[str, Session] = {}
        self._methods: dict[str, tuple[type[BaseModel], Callable[[Any], Awaitable[object]]]] = {
            "initialize": (schema.InitializeRequest, self._initialize),
            "session/new": (schema.NewSessionRequest, self._new),
            "session/load": (schema.LoadSessionRequest, self._load),
            "session/list": (schema.ListSessionsRequest, self._list),
            "session/set_mode": (schema.SetSessionModeRequest, self._set_mode),
            "session/prompt": (schema.PromptRequest, self._prompt),
            "session/cancel": (schema.CancelNotification, self._cancel),
            "session/close": (schema.CloseSessionRequest, self._close),
            CALL: (OperationCall, self._call),
        }

    async def aclose(self) -> None:
        # At once, because a prompt cannot end while its session is blocked on an editor that does not read.
        await together(self.connection.close(), *(session.aclose() for session in self._sessions.values()))
        await together(*map(self._servers.dismiss, list(self._node.guest_servers)))

    async def _handle(self, method: str, params: object, is_notification: bool) -> object:
        try:
            return await self._route(method, {} if params is None else params)
        except RequestError:
            if not is_notification:  # which has nobody to tell
                raise
        return None

    async def _route(self, method: str, params: object) -> object:
        if method not in self._methods:
            raise rpc_error(ReeveError("unsupported", f"There is no method {shorten(method, 80)!r}."), code=NO_METHOD)
        shape, handler = self._methods[method]
        try:
            return await handler(shape.model_validate(params))
        except ValidationError as error:
            fault = error.errors()[0]
            where = shorten(".".join(map(str, ("params", *fault["loc"]))), 200)
            raise rpc_error(ConfigError(f"{method}: `{where}`: {shorten(fault['msg'], 200)}.")) from None
        except RequestError:
            raise
        except Exception as error:
            raise rpc_error(explained(error), in_detail=method == "session/prompt") from None

    async def _initialize(self, request: schema.InitializeRequest) -> Json:
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": _CAPABILITIES,
            "authMethods": [],
            "agentInfo": {"name": "reeve", "title": "Reeve", "version": version("reeve-agent")},
        }

    async def _new(self, request: schema.NewSessionRequest) -> Json:
        mode = self._mode(None)  # first, so that a mistake in the config leaves no empty thread
        thread = await self._operations("thread_create", Thread, cwd=_absolute(request.cwd))
        return {"sessionId": thread.id, **await self._open(thread, mode, request)}

    async def _load(self, request: schema.LoadSessionRequest) -> Json:
        _absolute(request.cwd)
        thread = await self._operations("thread_get", Thread, thread_id=request.session_id)
        if thread.id != request.session_id:
            raise ConfigError(f"A session's id is the whole id of its thread. Load {thread.id}.")
        return await self._open(thread, self._mode(self._node.store.state(thread.id)), request)

    async def _open(
        self, thread: Thread, mode: modes.Mode, request: schema.NewSessionRequest | schema.LoadSessionRequest
    ) -> Json:
        warnings = self._servers.admit(thread.id, request.cwd, request.mcp_servers)
        options = {"profile": self._profile, "model": self._model} if thread.status == "new" else {}
        session = Session(thread, Editor(self.connection, thread.id), self._operations, mode, options)
        earlier, self._sessions[thread.id] = self._sessions.get(thread.id), session
        if earlier:
            await earlier.aclose()
        await session.open(warnings)
        return {"modes": modes.menu(mode)}

    async def _list(self, request: schema.ListSessionsRequest) -> Json:
        """The threads that have had a turn. A page is empty only if it is the last."""
        cursor, threads = request.cursor, list[Thread]()
        folder = request.cwd and os.path.normpath(_absolute(request.cwd))
        while True:
            page = await self._operations("thread_list", ThreadPage, cursor=cursor)
            threads = [it for it in page.threads if it.status != "new" and folder in (None, it.cwd)]
            if not (cursor := page.next_cursor) or threads:
                break
        sessions = [
            {"sessionId": it.id, "cwd": it.cwd, "title": it.name or it.title, "updatedAt": it.updated_at}
            for it in threads
        ]
        return {"sessions": sessions, "nextCursor": cursor}

    async def _set_mode(self, request: schema.SetSessionModeRequest) -> Json:
        self._session(request.session_id).choose(modes.mode_named(request.mode_id))
        return {}

    async def _prompt(self, request: schema.PromptRequest) -> Json:
        return {"stopReason": await self._session(request.session_id).prompt(prompt_text(request.prompt))}

    async def _cancel(self, request: schema.CancelNotification) -> None:
        await self._session(request.session_id).cancel()

    async def _close(self, request: schema.CloseSessionRequest) -> Json:
        """A turn that was only being watched goes on."""
        session = self._session(request.session_id)
        del self._sessions[session.id]
        try:
            await session.cancel(only_own=True)
        finally:
            await session.aclose()
            await self._servers.dismiss(session.id)
        return {}

    async def _call(self, request: OperationCall) -> object:
        control, principal = self._operations.control, self._operations.principal
        return msgspec.to_builtins(await control.call(principal, request.operation, request.arguments))

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise ReeveError("not_found", f"The session {shorten(session_id, 80)!r} is not open. Load it first.")
        return self._sessions[session_id]

    def _mode(self, thread: ThreadState | None) -> modes.Mode:
        """That of the thread's next turn."""
        profile = None if thread and thread.turns else self._profile
        return modes.mode_of(Launch(self._node.store, profile, {}, thread).profile)


def _absolute(cwd: str) -> str:
    if not os.path.isabs(cwd):
        raise ConfigError(f"`cwd` must be an absolute path, and is {shorten(cwd, 200)!r}.")
    return cwd
