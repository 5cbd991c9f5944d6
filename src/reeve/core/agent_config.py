"""An `[agents.NAME]` table of `config.toml`."""

from msgspec import Struct


class AgentConfig(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """With none of `acp`, `url` and `image`, it adjusts the agent of that name, or else wraps `model` as an agent."""

    model: str | None = None
    description: str = ""
    acp: tuple[str, ...] = ()  # the command of an ACP agent
    url: str | None = None  # a remote plugin
    image: str | None = None  # a sandboxed plugin

    def __post_init__(self) -> None:
        if sum(map(bool, (self.acp, self.url, self.image))) > 1:
            raise ValueError("an agent takes only one of `acp`, `url` and `image`")
