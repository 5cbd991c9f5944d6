"""An open home: its journal, vault, config and policy."""

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec

from reeve.agents.entry import Entry
from reeve.agents.registry import DiscoveryFailure, default_registry
from reeve.core.config import Config, Profile, config_from, load_config
from reeve.core.errors import ConfigError, ReeveError
from reeve.core.events import Event
from reeve.core.home import Home, current_user
from reeve.core.tomlfile import Watched
from reeve.gate.redaction import SHORTEST_KEY, Redaction
from reeve.hosts.host import Host
from reeve.hosts.hosts import Hosts, groups_by_host
from reeve.hosts.link import Supervision
from reeve.journal.database import Database
from reeve.journal.journal import Journal
from reeve.journal.locks import Locks
from reeve.journal.origin import require_person
from reeve.journal.reader import Reader
from reeve.journal.state import ThreadState
from reeve.journal.transaction import Change, Transaction
from reeve.models.providers import key_variables
from reeve.runtime.hooks import Hooks
from reeve.secrets.keys import KEY_FINGERPRINT, Keys, load_keys, wrong_key
from reeve.secrets.privacy import Privacy
from reeve.secrets.vault import Vault
from reeve.warden.warden import Situation, Warden

# These name sockets of the terminal that a process runs in, so a thread takes them from whoever drives it now.
_SOCKETS = ("SSH_AUTH_SOCK", "SSH_AGENT_PID", "GPG_AGENT_INFO", "DBUS_SESSION_BUS_ADDRESS")


class Store:
    def __init__(self, home: Home, env: Mapping[str, str], journal: Journal, keys: Keys, hooks: Hooks) -> None:
        self.home, self.env, self.journal, self.keys, self.hooks = home, env, journal, keys, hooks
        self.user = current_user()
        self.vault = Vault(journal, keys)
        self.locks = Locks(home.locks)
        self.config = _loaded(hooks.load_config) if hooks.load_config else Watched(home.config, load_config).get
        self._supervision = Supervision()
        self.warden = Warden(home.path)

    @classmethod
    async def open(cls, home: Home, env: Mapping[str, str], hooks: Hooks) -> Self:
        home.create()
        database = Database(home.journal)
        fingerprint = Reader(database).setting(KEY_FINGERPRINT)
        keys = load_keys(home.key, fingerprint)
        journal = Journal(database, keys.chain)

        def adopt_key(tx: Transaction) -> None:
            if tx.setting(KEY_FINGERPRINT) not in (None, keys.fingerprint):
                raise wrong_key(home.key)
            tx.set_setting(KEY_FINGERPRINT, keys.fingerprint)

        if fingerprint is None:
            await journal.write(adopt_key)
        return cls(home, env, journal, keys, hooks)

    async def close(self) -> None:
        await self._supervision.close()
        await self.journal.close()

    def require_person(self) -> None:
        require_person(self.home, self.env)

    def agent(self, name: str) -> Entry:
        return (self.hooks.agents or default_registry).resolve(name, self.config().agents, self.env)

    def agents(self) -> tuple[list[Entry], list[DiscoveryFailure]]:
        return (self.hooks.agents or default_registry).survey(self.config().agents, self.env)

    def state(self, thread_id: str) -> ThreadState:
        return ThreadState(thread_id, self.journal.records(thread_id))

    async def append(self, stream: str, event: Event, *first: Change) -> None:
        """One event from outside a driver, with the checks and sealed values that belong to it."""

        def write(tx: Transaction) -> None:
            for change in first:
                change(tx)
            tx.append(stream, event)

        await self.journal.write(write)

    def fresh_environment(self) -> dict[str, str]:
        """What a thread that started in this process would get."""
        return self._without_keys(self.env)

    def seal_environment(self, thread_id: str) -> tuple[str, Change]:
        pairs = [
            (name.encode(errors="surrogateescape"), value.encode(errors="surrogateescape"))
            for name, value in self.fresh_environment().items()
        ]
        return self.vault.put(thread_id, msgspec.msgpack.encode(pairs))

    def environment(self, blob_id: str) -> dict[str, str]:
        """What a thread's commands get."""
        pairs = msgspec.msgpack.decode(self.vault.get(blob_id), type=list[tuple[bytes, bytes]])
        env = {name.decode(errors="surrogateescape"): value.decode(errors="surrogateescape") for name, value in pairs}
        kept = {name: value for name, value in self._without_keys(env).items() if name not in _SOCKETS}
        return kept | {name: self.env[name] for name in _SOCKETS if name in self.env}

    def redaction(
        self, thread_id: str, cwd: str, env: Mapping[str, str], *, privacy: bool, stage: Callable[[Change], None]
    ) -> Redaction:
        redaction = Redaction(self.vault, thread_id, stage, Privacy.of(env, self.user) if privacy else None)
        redaction.withhold([self.keys.master.decode(errors="replace"), *self._model_keys()])
        redaction.use_patterns(self.warden.policy(cwd).secret_patterns)
        redaction.learn_environment(env)
        return redaction

    def plain_redaction(self, cwd: str, *, privacy: bool = False) -> Redaction:
        """For text that belongs to no thread. Nothing that it finds is stored."""
        return self.redaction("", cwd, self.fresh_environment(), privacy=privacy, stage=lambda _: None)

    def hosts(self, cwd: str, env: Mapping[str, str], local: Host | None = None) -> Hosts:
        return Hosts(
            cwd,
            env,
            self.home.path,
            entries=lambda: self.config().hosts,
            secret=lambda name: self.vault.named(name).value,
            local=local,
            supervision=self._supervision,
        )

    def situation(
        self, cwd: str, env: Mapping[str, str], profile: Profile, user: str, redaction: Redaction
    ) -> Situation:
        return Situation(
            cwd=cwd,
            env=env,
            agent=profile.agent,
            user=user,
            allow=profile.allow,
            read_only=profile.read_only,
            privacy=profile.privacy,
            secret_variables=redaction.secret_variables,
            hosts=groups_by_host(self.config().hosts),
        )

    def hider(self, thread: ThreadState) -> tuple[Callable[[str], str], list[Change]]:
        """For a person's words to a thread: a function that redacts them, and the changes to store with them."""
        privacy = thread.current is not None and thread.current.queued.profile.privacy
        env, changes = self.environment(thread.environment), list[Change]()
        return self.redaction(thread.id, thread.started.cwd, env, privacy=privacy, stage=changes.append).hide, changes

    def _model_keys(self) -> set[str]:
        config = self.config()
        keys = {self.env.get(name, "") for name in key_variables(config)}
        for provider in config.providers.values():
            with suppress(ReeveError):  # the backend reports a missing one, if it is ever needed
                keys |= {self.vault.named(provider.api_key_secret).value} if provider.api_key_secret else set()
        return keys - {""}

    def _without_keys(self, env: Mapping[str, str]) -> dict[str, str]:
        names, keys = key_variables(self.config()), {key for key in self._model_keys() if len(key) >= SHORTEST_KEY}
        return {
            name: value for name, value in env.items() if name not in names and not any(key in value for key in keys)
        }


def _loaded(load: Callable[[], Mapping[str, Any]]) -> Callable[[], Config]:
    """Checked as a file would be, and again only when it has changed."""
    last: tuple[Mapping[str, Any], Config] | None = None

    def config() -> Config:
        nonlocal last
        try:
            data = load()
        except Exception as error:
            raise ConfigError(f"The load_config hook failed with {type(error).__name__}.") from error
        if last is None or last[0] != data:
            last = copy.deepcopy(data), config_from(data, "The config from load_config")
        return last[1]

    return config
