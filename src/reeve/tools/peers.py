"""What comes before any connection to a remote peer that the config names: an MCP server or a plugin."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import httpx2

from reeve.core.errors import ReeveError


def normalised(text: str) -> httpx2.URL:
    """Scheme and host in lower case, with no default port, dot segment or fragment. This is also what is requested."""
    try:
        url = httpx2.URL(text)
        return url.copy_with(fragment=None, raw_path=url.raw_path)
    except (httpx2.InvalidURL, UnicodeError):
        raise ReeveError("invalid_argument", "its `url` is not a valid address.") from None


async def is_authorized(authorize: Callable[[str, str], Awaitable[bool]] | None, url: httpx2.URL, name: str) -> bool:
    with suppress(Exception):
        return authorize is None or await authorize(str(url), name)
    return False
