"""A plugin that is a program on this machine. It is started for each exchange, and ends with it."""

import secrets
import socket
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from reeve.agents.exchange import Adapter, Exchange
from reeve.agents.plugin.link import Link, NotLaunched
from reeve.agents.plugin.session import Reached, first_answer, given_environment, scratch_root
from reeve.agents.plugin.wire import TOKEN_VARIABLE
from reeve.core.agent_config import AgentConfig
from reeve.core.errors import ReeveError
from reeve.tools.child import Child, running

START_SECONDS = 10
STOP_SECONDS = 5
_ALL_OUTPUT_TO_STDERR = ("/bin/sh", "-c", 'exec "$0" "$@" </dev/null >&2')


@asynccontextmanager
async def reach(program: str, exchange: Exchange, config: AgentConfig) -> AsyncIterator[Reached]:
    premises = Adapter(exchange).premises
    env = {**premises.env, **given_environment(config, premises)}
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="reeve-plugin-", dir=scratch_root(env), ignore_cleanup_errors=True)
        )
        if config.transport == "tcp":
            port, env[TOKEN_VARIABLE] = _free_port(), secrets.token_hex(24)  # any user here can reach a port
            arguments, link = ("--port", str(port)), Link(f"http://127.0.0.1:{port}", token=env[TOKEN_VARIABLE])
        else:
            arguments, link = ("--socket", f"{folder}/plugin.sock"), Link(socket=f"{folder}/plugin.sock")
        await stack.enter_async_context(aclosing(link))
        try:
            argv = (*_ALL_OUTPUT_TO_STDERR, program, *arguments)
            child = await stack.enter_async_context(running(argv, env, folder, longest_line=1))
        except (OSError, ValueError) as error:
            raise NotLaunched("exited_early", f"{program} cannot start: {error}") from None
        try:
            info = await first_answer(link.greet, lambda: child.wait(2 * START_SECONDS), START_SECONDS)
            yield Reached(link, info, config.work_dir or exchange.cwd)
        except (NotLaunched, ReeveError):
            await exchange.log(await _last_words(child))
            raise
        finally:
            await child.interrupt(STOP_SECONDS)


async def _last_words(child: Child) -> str:
    await child.wait(0.2)  # a broken connection is noticed before the exit that broke it
    tail = child.stderr_tail().strip()
    return "\n".join(
        filter(None, (child.ending and f"The plugin is gone: {child.ending}", tail and f"Its output ends:\n{tail}"))
    )


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
