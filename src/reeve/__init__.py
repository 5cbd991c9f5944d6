"""Reeve: AI agents on real infrastructure, behind one gate and one journal."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reeve.core.errors import ReeveError
    from reeve.core.interactions import Interaction
    from reeve.core.launch import LaunchError
    from reeve.embedding.runtime import Runtime
    from reeve.runtime.hooks import Hooks, TurnInfo
    from reeve.runtime.results import Thread, Turn, TurnResult
    from reeve.runtime.snapshots import Snapshot
    from reeve.tools.function import Tool

__all__ = [
    "Hooks",
    "Interaction",
    "LaunchError",
    "ReeveError",
    "Runtime",
    "Snapshot",
    "Thread",
    "Tool",
    "Turn",
    "TurnInfo",
    "TurnResult",
]

# Loaded on use, because every command imports this package and most need none of these.
_MODULES = {
    "Hooks": "runtime.hooks",
    "Interaction": "core.interactions",
    "LaunchError": "core.launch",
    "ReeveError": "core.errors",
    "Runtime": "embedding.runtime",
    "Snapshot": "runtime.snapshots",
    "Thread": "runtime.results",
    "Tool": "tools.function",
    "Turn": "runtime.results",
    "TurnInfo": "runtime.hooks",
    "TurnResult": "runtime.results",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'reeve' has no attribute {name!r}")
    return getattr(import_module(f"reeve.{_MODULES[name]}"), name)
