"""A plugin in a container, which is started for each exchange and ends with it."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from reeve.agents.exchange import Adapter, Exchange
from reeve.agents.plugin.link import Link, NotLaunched
from reeve.agents.plugin.session import Reached, first_answer, given_environment, scratch_root
from reeve.agents.plugin.wire import pb
from reeve.core.agent_config import AgentConfig
from reeve.core.errors import ReeveError
from reeve.hosts.sandbox.container import START_S
from reeve.hosts.sandbox.resident import Resident


@asynccontextmanager
async def reach(exchange: Exchange, config: AgentConfig) -> AsyncIterator[Reached]:
    adapter = Adapter(exchange)
    premises = adapter.premises
    given = given_environment(config, premises)
    try:
        resident = Resident(config, adapter.profile, exchange.cwd, premises.env, premises.private)
        await resident.start(given, scratch_root(premises.env))
    except ReeveError as error:
        raise NotLaunched("sandbox_unavailable", error.message) from None
    try:
        async with aclosing(Link(socket=resident.socket)) as link:

            async def greet() -> pb.GetInfoResponse:
                resident.pin_socket()
                return await link.greet()

            yield Reached(link, await first_answer(greet, resident.ended, START_S), resident.work_dir)
    except (NotLaunched, ReeveError) as error:
        await resident.stop()
        if resident.is_unsound and isinstance(error, NotLaunched):
            raise NotLaunched("not_confined", resident.output) from None
        await exchange.log(f"The container's output ends:\n{resident.output}")
        raise
    finally:
        await resident.stop()
