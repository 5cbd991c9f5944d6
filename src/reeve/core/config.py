"""The shape of `config.toml`."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, structs

from reeve.core import tomlfile
from reeve.core.clock import DURATION
from reeve.core.errors import ConfigError

Count = Annotated[int, Meta(gt=0)]
Dollars = Annotated[float, Meta(ge=0)]
Duration = Annotated[float, Meta(gt=0)] | Annotated[str, Meta(pattern=DURATION)]
Level = Literal["read", "change", "opaque"]
ContextSource = Literal["layout", "git", "environment", "tools", "target", "instructions", "threads"]


class Provider(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """For a built-in provider, whatever is left out keeps its built-in value."""

    api: Literal["openai-chat", "openai-responses", "anthropic"] | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_secret: str | None = None
    context_tokens: Count | None = None
    max_output_tokens: Count | None = None
    input_usd_per_mtok: Dollars | None = None
    output_usd_per_mtok: Dollars | None = None
    small: bool | None = None


class Profile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a turn runs. Each turn stores the profile that it started with."""

    agent: str = "builtin"
    model: str | None = None
    allow: Level = "read"
    read_only: bool = False
    sandbox: Literal["off", "read-only", "workspace-write"] = "off"
    sandbox_runtime: Literal["bubblewrap", "podman", "docker", "gvisor"] = "bubblewrap"
    sandbox_image: str | None = None
    sandbox_network: tuple[str, ...] = ()  # the hosts and ports that a sandboxed command may reach
    sandbox_grants: tuple[str, ...] = ()  # credential folders that it may read after all
    privacy: bool = False
    max_steps: Count = 100
    max_cost: Dollars | None = None
    timeout: Duration | None = None
    approval_ttl: Duration | None = None
    secrets: tuple[str, ...] = ()  # names in the vault that the agent is told of and may use
    rulebooks_include: tuple[str, ...] = ("*",)
    rulebooks_exclude: tuple[str, ...] = ()
    context: tuple[ContextSource, ...] = get_args(ContextSource)


class HostEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    ssh: str
    ssh_options: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    password_secret: str | None = None  # names in the vault
    become_password_secret: str | None = None
    max_channels: Count = 8


class Config(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    providers: dict[str, Provider] = {}
    profiles: dict[str, Profile] = {}
    hosts: dict[str, HostEntry] = {}

    def profile(self, name: str, overrides: dict[str, Any] | None = None) -> Profile:
        if name not in self.profiles:
            raise ConfigError(f"config.toml has no profile `{name}`. {tomlfile.nearest(name, self.profiles)}")
        return tomlfile.convert(structs.asdict(self.profiles[name]) | (overrides or {}), Profile, "Options")


def parse_config(text: str, source: object) -> Config:
    data = tomlfile.parse(text, source)
    written = tomlfile.convert(data, Config, source)
    default = written.profiles.get("default", Profile())
    profiles = {
        name: structs.replace(default, **{key: getattr(profile, key) for key in data["profiles"][name]})
        for name, profile in written.profiles.items()
    }
    return structs.replace(written, profiles={"default": default} | profiles)


def load_config(path: Path) -> Config:
    return parse_config(tomlfile.read_text(path), path)
