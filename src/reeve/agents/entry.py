"""An agent as the registry knows it. Making one starts nothing."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from reeve.agents.exchange import Agent

Kind = Literal["builtin", "external", "remote", "sandboxed"]
Control = Literal["hosted", "observed"]


class Entry(Struct, frozen=True, kw_only=True):
    name: str
    agent: Agent | None = None  # None: Reeve's own loop, on `model`
    model: str | None = None
    description: str = ""
    kind: Kind = "builtin"
    control: Control = "observed"  # `hosted` only if it acts through nothing but `Exchange.call`
    capabilities: tuple[str, ...] = ()  # with "sandbox", it keeps to a profile's sandbox or refuses to start
    why_unavailable: Callable[[], str] = str  # quick, and empty if it is available


class AgentInfo(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    control: Control
    available: bool
    reason: str  # why it is not
    description: str
    capabilities: tuple[str, ...]
    model: str | None

    @classmethod
    def of(cls, entry: Entry) -> "AgentInfo":
        reason = entry.why_unavailable()
        return cls(
            name=entry.name,
            kind=entry.kind,
            control=entry.control,
            available=not reason,
            reason=reason,
            description=entry.description,
            capabilities=entry.capabilities,
            model=entry.model,
        )
