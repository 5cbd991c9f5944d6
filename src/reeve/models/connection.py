"""A provider's SDK client, used for its addresses, authentication and connections.

Bodies go through it as bytes and come back as bytes: the SDKs' own conversions cost more than a whole step may.
"""

import ipaddress
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

import httpx2

from reeve.core.errors import ConfigError, ReeveError
from reeve.models.failures import Failure, Patience, refused
from reeve.models.providers import Endpoint

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicBedrockMantle
    from openai import AsyncOpenAI

MAX_RESPONSE_BYTES = 64 << 20  # a stream spends about 300 bytes on each token
_PLAIN_HEADERS = frozenset(
    ["host", "accept", "accept-encoding", "content-type", "content-length", "user-agent", "anthropic-version"]
)


class Connection:
    """Making the first one imports an SDK, which takes long enough to be worth a thread."""

    def __init__(self, endpoint: Endpoint, patience: Patience) -> None:
        self._endpoint = endpoint
        self._sdk, self._sdk_errors = _sdk_client(endpoint, http_client(endpoint, patience))

    @asynccontextmanager
    async def post(self, path: str, body: bytes) -> AsyncIterator[httpx2.Response]:
        """The response, still unread. A fault in sending or in reading is a `Failure`."""
        with self._failures():
            response: Any = await self._sdk.post(path, cast_to=httpx2.Response, content=body, stream=True)
            async with aclosing(response):
                yield response

    async def get(self, path: str) -> bytes:
        with self._failures():
            return (await self._sdk.get(path, cast_to=httpx2.Response)).content

    @property
    def models_path(self) -> str:
        if self._endpoint.preset.sdk == "bedrock":
            return str(self._sdk.base_url.join("/v1/models"))
        return "/v1/models?limit=1000" if self._endpoint.api == "anthropic" else "/models"

    async def close(self) -> None:
        await self._sdk.close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except httpx2.RequestError as error:
            raise broken(error) from None
        except self._sdk_errors as error:
            if isinstance(response := getattr(error, "response", None), httpx2.Response):
                raise refused(response.status_code, response.headers, response.text) from None
            if isinstance(error.__cause__, httpx2.RequestError):
                raise broken(error.__cause__) from None
            if isinstance(error.__cause__, ReeveError):
                raise error.__cause__ from None
            message = f"Cannot sign the request ({error}). Check {self._endpoint.key_source}."
            raise ReeveError("unauthenticated", message) from None


def _sdk_client(
    endpoint: Endpoint, http: httpx2.AsyncClient
) -> "tuple[AsyncOpenAI | AsyncAnthropic | AsyncAnthropicBedrockMantle, tuple[type[Exception], ...]]":
    """The client, and the errors that it raises."""
    base_url, _, query = endpoint.base_url.partition("?")
    options: dict[str, Any] = {
        "base_url": base_url or None,
        "default_query": dict(parse_qsl(query)),
        "default_headers": {"Accept-Encoding": "identity"},  # so that the bound on bytes is a bound on memory
        "http_client": http,
        "timeout": http.timeout,
        "max_retries": 0,
    }
    key = endpoint.key or "none"  # given no key, an SDK would take the vendor's from the environment
    if endpoint.api != "anthropic":
        import openai

        return openai.AsyncOpenAI(api_key=key, **options), (openai.OpenAIError,)
    import anthropic

    options["open_telemetry"] = False
    errors: tuple[type[Exception], ...] = (anthropic.AnthropicError,)
    if endpoint.preset.sdk != "bedrock":
        return anthropic.AsyncAnthropic(api_key=key, **options), errors
    if not endpoint.key:
        aws = import_module("botocore.exceptions")  # it has no types, and is installed only with the extra
        errors += aws.BotoCoreError, aws.ClientError, RuntimeError  # the last is the SDK's for "no credentials"
    try:
        return anthropic.AsyncAnthropicBedrockMantle(api_key=endpoint.key or None, **options), errors
    except errors as error:
        raise ConfigError(f"Cannot set up Bedrock. Check AWS_REGION and AWS_PROFILE. ({error})") from None


def http_client(endpoint: Endpoint, patience: Patience) -> httpx2.AsyncClient:
    """It follows no redirect, so a conversation goes only where the user sent it."""

    async def sign(request: httpx2.Request) -> None:
        request.headers = _own_headers(request, endpoint)

    try:
        url = httpx2.URL(endpoint.base_url)
        return httpx2.AsyncClient(
            # Loading the system's certificates takes 30 ms. Plain HTTP gets a context that trusts nobody.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if url.scheme == "http" else True,
            trust_env=url.scheme != "http" or not _is_loopback(url.host),  # a proxy cannot reach this machine's servers
            timeout=httpx2.Timeout(patience.silence, connect=patience.connect),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=60),
            event_hooks={"request": [] if endpoint.preset.sdk else [sign], "response": [_bound]},
        )
    except (OSError, ImportError, ValueError, httpx2.InvalidURL) as error:
        raise ConfigError(
            f"Cannot prepare a connection to {endpoint.address} ({type(error).__name__}). "
            "Check the address, the proxy variables and SSL_CERT_FILE."
        ) from None


def broken(error: httpx2.RequestError) -> Failure:
    if isinstance(error, httpx2.ConnectTimeout):
        return Failure("no connection in time", stage="connect")
    if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
        return Failure(str(error) or "the connection failed", stage="connect")
    if isinstance(error, httpx2.TimeoutException):
        return Failure("the response stalled", stage="stream")
    return Failure(f"the connection broke: {str(error) or type(error).__name__}", stage="stream")


def _own_headers(request: httpx2.Request, endpoint: Endpoint) -> httpx2.Headers:
    """An SDK adds its vendor's organisation and headers from the environment. No other server should get them."""
    headers = {name: value for name, value in request.headers.items() if name in _PLAIN_HEADERS}
    if request.url.userinfo:
        headers["authorization"] = request.headers["authorization"]
    elif endpoint.key:
        headers["authorization"] = f"Bearer {endpoint.key}"
    if endpoint.key and endpoint.api == "anthropic":
        headers["x-api-key"] = endpoint.key
    return httpx2.Headers(headers)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            if (size := size + len(chunk)) > MAX_RESPONSE_BYTES:
                limit = f"{MAX_RESPONSE_BYTES >> 20} MiB"
                raise ReeveError("resource_exhausted", f"The response ran past {limit}. Check the model's server.")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
