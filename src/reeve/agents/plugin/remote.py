"""A plugin at a URL."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from reeve.agents.exchange import Adapter, Exchange, Premises
from reeve.agents.plugin.link import Link, NotLaunched
from reeve.agents.plugin.session import Reached, secret
from reeve.core.agent_config import AgentConfig
from reeve.tools.fetch_url import proxy_for
from reeve.tools.peers import is_authorized, normalised


@asynccontextmanager
async def reach(exchange: Exchange, config: AgentConfig) -> AsyncIterator[Reached]:
    adapter = Adapter(exchange)
    premises, url = adapter.premises, normalised(config.url or "")
    if not await is_authorized(premises.authorize, url, adapter.profile.agent):
        raise NotLaunched("not_authorized", "The program that embeds Reeve does not allow its URL.")
    try:
        link = Link(
            str(url),
            token=_token(config, premises),
            grpc=config.protocol == "grpc",
            authorities=_authorities(config, premises) if url.scheme == "https" else None,
            proxy=proxy_for(premises.env, url) if url.scheme == "https" else None,  # plain HTTP stays on this machine
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise NotLaunched("unreachable", f"`ca_file`, SSL_CERT_FILE or the proxy cannot be used: {error}") from None
    async with aclosing(link):
        yield Reached(link, await link.greet(), config.work_dir or "")


def _token(config: AgentConfig, premises: Premises) -> str:
    token = secret(premises, config.token_secret).strip() if config.token_secret else ""
    if not (token.isascii() and token.isprintable()):
        raise NotLaunched("token_refused", "The token must be one line of ASCII.")
    return token


def _authorities(config: AgentConfig, premises: Premises) -> bytes | None:
    path = config.ca_file or premises.env.get("SSL_CERT_FILE")
    if path and path.startswith("~/"):
        path = premises.env.get("HOME", "~") + path[1:]
    return Path(path).read_bytes() if path else None
