"""A server on streamable HTTP."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import McpServer, resolved
from reeve.tools.fetch_url import proxy_for
from reeve.tools.peers import is_authorized, normalised
from reeve.tools.upstream.connection import MAX_MESSAGE_BYTES
from reeve.tools.upstream.discretion import without

_REFUSALS = {401: "Check its `headers`", 403: "Check its `headers`", 429: "Try again later"}


class Endpoint:
    def __init__(
        self,
        name: str,
        entry: McpServer,
        env: Mapping[str, str],
        secret: Callable[[str], str],
        authorize: Callable[[str, str], Awaitable[bool]] | None,
    ) -> None:
        self._name, self._env, self._authorize = name, env, authorize
        self._url = normalised(entry.url or "")
        self._headers = {name: value.strip() for name, value in resolved(entry.headers, secret).items()}
        self._status = 200  # of the latest POST
        for header, value in self._headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ReeveError("invalid_argument", f"its header `{header}` must be one line of ASCII.")

    @asynccontextmanager
    async def open(self, gone: Callable[[], None]) -> AsyncIterator[tuple[Any, Any]]:
        if not await is_authorized(self._authorize, self._url, self._name):
            raise ReeveError("permission_denied", "the program that embeds Reeve does not allow its URL.")
        async with (
            self._client() as client,
            streamable_http_client(
                str(self._url),
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,  # or one broken request would end all the others
            ) as streams,
        ):
            yield streams

    def explain(self, error: BaseException, otherwise: str) -> str:
        why = otherwise
        if isinstance(error.__cause__, httpx2.ConnectError | _Refused | _Unreadable):
            why = f"the request failed: {str(error.__cause__).rstrip('.')}."
        elif isinstance(error, SessionNotFoundError):
            why = "it has forgotten the session."
        elif self._status >= 300 and not isinstance(error, TimeoutError):
            why = f"it answered HTTP {self._status}." + (" Check its `url`." if self._status in (404, 405) else "")
        return without([*self._headers.values(), *self._url.params.values(), self._url.path], why)

    def never_arrived(self, error: BaseException) -> bool:
        cause = error.__cause__
        # A GET that fails was trying to pick up the answer to a request that did arrive.
        refused = isinstance(cause, httpx2.ConnectError | _Refused) and cause.request.method == "POST"
        return refused or isinstance(error, SessionNotFoundError)

    def _client(self) -> httpx2.AsyncClient:
        cafile, capath = self._env.get("SSL_CERT_FILE") or None, self._env.get("SSL_CERT_DIR") or None
        try:
            return httpx2.AsyncClient(
                headers=httpx2.Headers({"User-Agent": "reeve", "Accept-Encoding": "identity"} | self._headers),
                proxy=proxy_for(self._env, self._url),
                verify=ssl.create_default_context(cafile=cafile, capath=capath) if cafile or capath else True,
                trust_env=False,
                timeout=None,
                event_hooks={"response": [self._inspect]},
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL):
            raise ReeveError("failed_precondition", "SSL_CERT_FILE or the proxy variables cannot be used.") from None

    async def _inspect(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
        if advice := _REFUSALS.get(response.status_code):
            raise _Refused(f"HTTP {response.status_code}. {advice}", request=response.request)
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            raise _Unreadable("its answer is compressed, which was not asked for")
        if not response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            response.stream = _Bounded(response.stream)


class _Refused(httpx2.TransportError):
    """The SDK drops a response's status, but hands a transport error to the very request that met it."""


class _Unreadable(httpx2.TransportError):
    pass


class _Bounded(httpx2.AsyncByteStream):
    """The SDK limits each event of a stream, but not a plain body."""

    def __init__(self, body: Any) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise _Unreadable(f"its answer has more than {MAX_MESSAGE_BYTES >> 20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
