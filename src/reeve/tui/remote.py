"""A link to `reeve serve`, over HTTP and server-sent events."""

import asyncio
import ipaddress
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
import msgspec

from reeve.core.errors import ConfigError, ErrorKind, ReeveError
from reeve.tui.link import Json

PATIENCE = httpx2.Timeout(60, connect=10)  # a server sends a sign of life every 15 seconds


class _Error(msgspec.Struct):
    kind: str  # a newer server may know more of them
    message: str


class Remote:
    def __init__(self, url: str, token: str) -> None:
        self.address = url.rstrip("/")
        self._client = httpx2.AsyncClient(
            base_url=self.address,
            headers={"Authorization": f"Bearer {token}"},
            timeout=PATIENCE,
            trust_env=_is_encrypted(url),  # or a proxy could read the token
        )

    async def run(self) -> None:
        try:
            await asyncio.Event().wait()  # a server may always come back
        finally:
            await self._client.aclose()

    async def call(self, operation: str, /, **arguments: Any) -> Json:
        with self._explaining():
            return self._body(await self._client.post(f"/v1/ops/{operation}", json=arguments))

    async def follow(self, thread_id: str, after: int) -> AsyncGenerator[Json]:
        path, unread = f"/v1/threads/{thread_id}/events", bytearray()
        with self._explaining():
            async with self._client.stream("GET", path, headers={"Last-Event-ID": str(after)}) as response:
                if not response.is_success:
                    await response.aread()
                    self._body(response)
                # Not `aiter_lines`, which also splits at the Unicode line separators that JSON may hold.
                async for chunk in response.aiter_bytes():
                    unread += chunk
                    if b"\n" in chunk:
                        *lines, unread = unread.split(b"\n")
                        for line in filter(lambda it: it.startswith(b"data:"), lines):
                            yield msgspec.json.decode(line[5:], type=Json)
                            await asyncio.sleep(0)
        raise ReeveError("unavailable", f"{self.address} closed the connection.")

    def _body(self, response: httpx2.Response) -> Json:
        body = msgspec.json.decode(response.content, type=Json)
        if response.is_success:
            return body
        error = msgspec.convert(body.get("error"), _Error)
        raise ReeveError(cast(ErrorKind, error.kind), error.message)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except httpx2.HTTPError as error:
            reason = (str(error) or type(error).__name__).rstrip(".")
            raise ReeveError("unavailable", f"Cannot reach {self.address}: {reason}.") from None
        except msgspec.DecodeError:
            raise ReeveError("unavailable", f"{self.address} does not answer as `reeve serve` does.") from None


def _is_encrypted(url: str) -> bool:
    """Refuses an address to which a token must not go."""
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0 and url.isprintable() and httpx2.URL(url)
    except (ValueError, httpx2.InvalidURL):
        usable = False
    if not usable or parts.scheme not in ("http", "https") or parts.query or parts.fragment or "@" in parts.netloc:
        raise ConfigError("--connect takes an address such as https://reeve.example.com, with no token in it.")
    if parts.scheme == "http" and not _is_loopback(parts.hostname or ""):
        raise ConfigError(f"The token would travel to {parts.hostname} unencrypted. Use https, or an SSH tunnel.")
    return parts.scheme == "https"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
