"""One exchange with a plugin of any kind: reach it, then resume its conversation or begin one."""

import asyncio
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from msgspec import Struct

from reeve.agents.exchange import Adapter, Exchange, Premises
from reeve.agents.plugin.hearing import Hearing
from reeve.agents.plugin.link import Link, LinkError, NotLaunched
from reeve.agents.plugin.wire import pb
from reeve.core.agent_config import AgentConfig
from reeve.core.clock import seconds
from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import resolved
from reeve.core.tasks import race

_RETRY_SECONDS = 0.02
_LONGEST_ROOT = 50  # a socket's whole name is limited to about 100 bytes
_SANDBOXES = {"read-only": pb.SandboxMode.READ_ONLY, "workspace-write": pb.SandboxMode.WORKSPACE_WRITE}


class Reached(Struct, frozen=True):
    """A plugin that has answered, and the folder that it knows the thread's as."""

    link: Link
    info: pb.GetInfoResponse
    work_dir: str


async def converse(exchange: Exchange, config: AgentConfig, reaching: AbstractAsyncContextManager[Reached]) -> None:
    try:
        async with reaching as plugin, _time_limit(config):
            if not await _resume(exchange, config, plugin):
                exchange.forget_session()
                await _hearing(exchange, config, plugin).follow(_opening(exchange, config, plugin))
    except NotLaunched as failure:
        raise await Adapter(exchange).launch_error(failure.reason, failure.detail) from None


def secret(premises: Premises, name: str) -> str:
    try:
        return premises.secret(name)
    except ReeveError as error:
        if error.kind != "not_found":
            raise
        raise NotLaunched("secret_missing", error.message) from None


def given_environment(config: AgentConfig, premises: Premises) -> dict[str, str]:
    return resolved(config.env, lambda name: secret(premises, name))


def scratch_root(env: Mapping[str, str]) -> str:
    """Where a folder for a socket can be made."""
    root = env.get("TMPDIR", "")
    return (
        root if os.path.isabs(root) and len(os.fsencode(root)) <= _LONGEST_ROOT and os.access(root, os.W_OK) else "/tmp"
    )


async def first_answer(
    greet: Callable[[], Awaitable[pb.GetInfoResponse]], ended: Callable[[], Awaitable[object]], patience: float
) -> pb.GetInfoResponse:
    """Greet a program that is starting until it answers. If it ends first, that is reported at once."""
    answers: list[pb.GetInfoResponse] = []

    async def keep_greeting() -> None:
        while not answers:
            try:
                answers.append(await greet())
            except NotLaunched as failure:
                if failure.reason != "unreachable":
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def end() -> None:
        await ended()
        raise NotLaunched("exited_early")

    try:
        async with asyncio.timeout(patience):
            await race(end(), keep_greeting())
    except TimeoutError:
        raise NotLaunched("no_answer", f"It did not answer GetInfo within {patience:g} s.") from None
    return answers[0]


@asynccontextmanager
async def _time_limit(config: AgentConfig) -> AsyncIterator[None]:
    limit = seconds(config.timeout) if config.timeout else None
    try:
        async with asyncio.timeout(limit):
            yield
    except TimeoutError:
        raise ReeveError("deadline_exceeded", f"The plugin reached its `timeout` of {limit:g} s.") from None


async def _resume(exchange: Exchange, config: AgentConfig, plugin: Reached) -> bool:
    """False: it has no conversation to go on with."""
    capabilities = plugin.info.capabilities
    if not (exchange.session_id and capabilities and capabilities.session_resumption):
        return False
    hearing = _hearing(exchange, config, plugin)
    try:
        await hearing.follow(
            pb.ResumeRequest(session_id=exchange.session_id, prompt=exchange.prompt, work_dir=plugin.work_dir)
        )
    except LinkError as error:
        if hearing.events or error.kind not in ("not_found", "unsupported"):
            raise
        return False
    return True


def _hearing(exchange: Exchange, config: AgentConfig, plugin: Reached) -> Hearing:
    return Hearing(exchange, plugin.link, config.grants, seconds(config.idle_timeout))


def _opening(exchange: Exchange, config: AgentConfig, plugin: Reached) -> pb.ExecuteRequest:
    """A turn with a sandbox is admitted only for a plugin whose container keeps it."""
    return pb.ExecuteRequest(
        prompt=exchange.prompt,
        system=exchange.context,
        work_dir=plugin.work_dir,
        sandbox=_SANDBOXES.get(Adapter(exchange).profile.sandbox),
        model=exchange.model or "",
        temperature=-1,
        timeout_seconds=min(math.ceil(seconds(config.timeout or 0)), 2**31 - 1),
    )
