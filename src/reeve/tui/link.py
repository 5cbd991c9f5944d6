"""What the UI needs from a runtime, wherever that is."""

from collections.abc import AsyncGenerator
from typing import Any, Protocol

from msgspec import Struct

Json = dict[str, Any]


class Start(Struct, frozen=True):
    """What the command line asked for."""

    thread: str | None = None
    choice: dict[str, str] = {}  # profile, agent and model, where given


class Link(Protocol):
    """Every failure is a `ReeveError`."""

    address: str  # empty: this machine

    async def run(self) -> None:
        """Carry requests until the runtime has gone for good."""

    async def call(self, operation: str, /, **arguments: Any) -> Json: ...

    def follow(self, thread_id: str, after: int) -> AsyncGenerator[Json]:
        """A thread's feed, from after a sequence number."""
