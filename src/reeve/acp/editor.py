"""The two ends that a session translates between: the editor, and the table of operations."""

from typing import Any, TypeVar, cast

from acp.connection import Connection

from reeve.control.control import Control
from reeve.control.principals import Principal

T = TypeVar("T")
Json = dict[str, Any]


class Editor:
    """As one session sees it."""

    def __init__(self, connection: Connection, session_id: str) -> None:
        self._connection, self._session = connection, {"sessionId": session_id}

    async def show(self, *updates: Json) -> None:
        for update in updates:
            await self._connection.send_notification("session/update", {**self._session, "update": update})

    async def ask(self, request: Json) -> object:
        """Cancelling this takes the request back."""
        return await self._connection.send_request("session/request_permission", {**self._session, **request})


class Operations:
    """As the person at the editor, who is the user that started this process."""

    def __init__(self, control: Control) -> None:
        self.control, self.principal = control, Principal(control.node.store.user, "acp")

    async def __call__(self, name: str, _gives: type[T], /, **arguments: object) -> T:
        return cast(T, await self.control.call(self.principal, name, arguments))


def chunk(speaker: str, text: str) -> Json:
    """`speaker` is user_message, agent_message or agent_thought."""
    return {"sessionUpdate": f"{speaker}_chunk", "content": {"type": "text", "text": text}}
