"""Where agents are found. Each is a name and a way to load its entry, so that finding one loads no other."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from reeve.agents.acp.entry import acp_entry
from reeve.agents.entry import Entry
from reeve.agents.plugin import entries as plugins
from reeve.agents.vendors.entries import CLAUDE, CODEX
from reeve.core.agent_config import AgentConfig
from reeve.core.errors import ConfigError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINTS = "reeve.agents"
OWN = Entry(
    name="builtin",
    description="Reeve's own operations agent",
    control="hosted",
    capabilities=("streaming", "tools", "questions", "resume", "steering"),
)
Loaders = dict[str, Callable[[], Entry]]


def findings(config: Mapping[str, AgentConfig], env: Mapping[str, str]) -> Loaders:
    """Of two with one name, the later here wins."""
    from importlib.metadata import entry_points

    found: Loaders = {
        name: partial(plugins.external, name, program, config.get(name))
        for name, program in plugins.programs(env).items()
    }
    found |= {vendor.name: vendor.entry for vendor in (CLAUDE, CODEX)}
    found |= {point.name: partial(_installed, point) for point in entry_points(group=ENTRY_POINTS)}
    found |= {name: partial(plugins.configured, name, it, env) for name, it in config.items() if it.url or it.image}
    found |= {name: partial(acp_entry, name, it, env) for name, it in config.items() if it.acp}
    return found | {name: partial(_configured, name, it, found.get(name)) for name, it in config.items()}


def _installed(point: "EntryPoint") -> Entry:
    """It names an `Entry`, or the class of an agent."""
    loaded = point.load()
    if isinstance(loaded, Entry):
        return structs.replace(loaded, name=point.name)
    if not callable(getattr(loaded, "run", None)):
        raise ConfigError(f"{point.value} is neither an Entry nor a class with a `run` method.")
    return Entry(name=point.name, agent=loaded(), description=(loaded.__doc__ or "").strip().partition("\n")[0])


def _configured(name: str, config: AgentConfig, found: Callable[[], Entry] | None) -> Entry:
    if found:
        entry = found()
    elif config.model:
        entry = structs.replace(OWN, name=name, description=f"Reeve's own agent on {config.model}")
    else:
        raise ConfigError(f"[agents.{name}] needs one of `acp`, `url`, `image` and `model`, or its plugin on PATH.")
    return structs.replace(
        entry, model=config.model or entry.model, description=config.description or entry.description
    )
