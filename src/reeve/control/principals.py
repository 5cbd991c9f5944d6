"""Who is asking, through what, and what they may do."""

from typing import Literal, get_args

from msgspec import Struct

from reeve.core.errors import ReeveError

Grant = Literal[
    "capabilities.read",
    "threads.run",
    "threads.read",
    "threads.undo",
    "interactions.read",
    "interactions.write",
    "rulebooks.read",
    "rulebooks.write",
    "audit.read",
    "policy.override",
]
Surface = Literal["python", "cli", "tui", "http", "mcp", "acp", "plugin"]
GRANTS: tuple[Grant, ...] = get_args(Grant)
SURFACES: tuple[Surface, ...] = get_args(Surface)
# A model may ask for work and look at it. It may not answer for a person, loosen a rule or take back what one allowed.
MODEL_GRANTS = frozenset({"capabilities.read", "threads.run", "threads.read", "interactions.read", "rulebooks.read"})


class Principal(Struct, frozen=True):
    name: str
    surface: Surface
    grants: frozenset[str] = frozenset(GRANTS)

    def require(self, grant: Grant, purpose: str) -> None:
        if grant not in self.grants:
            raise ReeveError("permission_denied", f"{purpose} needs the grant {grant}, which {self.name} lacks.")
