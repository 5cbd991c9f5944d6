"""What the runtime needs from a source of inference and rulebooks."""

from typing import Protocol

from msgspec import Struct

from reeve.core.conversation import Completion, ModelInfo, Progress, Request, Usage
from reeve.rulebooks.rulebook import Applied, Edition, Entry, Rulebook, Version


class Spend(Struct, frozen=True):
    """What one model used on one day."""

    day: str
    model: str
    usage: Usage


class Account(Struct, frozen=True, kw_only=True):
    backend: str
    user: str
    tier: str
    usage: Usage  # the total of `days`
    days: tuple[Spend, ...] = ()


class Rulebooks(Protocol):
    """Given an `expected_version`, a change fails unless that is the current one. 0 expects no rulebook at all."""

    async def get(self, uri: str, version: int | None = None) -> Edition: ...

    async def apply(self, book: Rulebook, expected_version: int | None = None, *, by: str | None = None) -> Applied:
        """Check it and make it the current version. If it already is, nothing is stored."""

    async def delete(self, uri: str, expected_version: int | None = None, *, by: str | None = None) -> Version: ...

    async def versions(self, uri: str) -> list[Version]:
        """Oldest first, also of a rulebook that was deleted."""

    async def list(self) -> list[Entry]:
        """The current version of each, by URI."""


class Backend(Protocol):
    """Every failure is a `ReeveError`, but for the `ContextOverflow` of `complete`."""

    @property
    def rulebooks(self) -> Rulebooks: ...

    async def choose_model(self) -> tuple[str, str]:
        """A `provider/model` for a user who named none, and the reason for it. With none to be had, a `ConfigError`."""

    async def describe(self, model: str) -> ModelInfo:
        """Check that a model can be asked, without asking it. A bare provider's name means its default model."""

    async def complete(self, request: Request, progress: Progress) -> Completion:
        """One whole reply, after any retries. Cancelling this closes the stream."""

    async def list_models(self, provider: str) -> list[str]:
        """The names that may follow `provider/`. It asks the provider, so it also tests the address and the key."""

    async def account(self) -> Account: ...

    async def close(self) -> None: ...
