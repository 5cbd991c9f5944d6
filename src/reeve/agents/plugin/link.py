"""A connection to one plugin. Whatever the plugin does, a call ends in bounded memory, as a result or a `LinkError`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar, cast

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.protocol import ProtocolType
from pyqwest import Client, HTTPTransport, HTTPVersion, Proxy, Request, Response

from reeve.agents.plugin.wire import MAX_MESSAGE_BYTES, kind_of, pb, service
from reeve.core.errors import ReeveError
from reeve.core.launch import Reason
from reeve.core.text import shorten, visible

T = TypeVar("T")
CALL_SECONDS = 10
CANCEL_SECONDS = 2
MAX_STREAM_BYTES = 128 << 20
_MAX_UNARY_BYTES = 1 << 20
# With no proxy given, this process's variables would name one. `*` covers only names.
_DIRECT = Proxy("http://localhost", no_proxy="*,0.0.0.0/0,::/0")


class NotLaunched(Exception):
    """It becomes a launch diagnostic, and `detail` goes to the thread's log."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        self.reason: Reason = reason
        self.detail = detail


class LinkError(ReeveError):
    """`broken`: the connection failed, so the plugin itself has said nothing."""

    def __init__(self, error: ConnectError) -> None:
        self.code, self.said = error.code, shorten(visible(error.message), 500).rstrip(".")
        self.failure = error.__cause__
        self.broken = error.code == Code.UNAVAILABLE and self.failure is not None
        what = "The connection to the plugin broke" if self.broken else "The plugin failed"
        is_garbled = error.code == Code.INTERNAL or (error.code == Code.INVALID_ARGUMENT and self.failure is not None)
        kind = "unavailable" if is_garbled else kind_of(error.code)
        super().__init__(kind, f"{what}: {self.said or error.code.value}. `reeve threads show` has what it logged.")


class Link:
    def __init__(
        self,
        url: str = "http://plugin",
        *,
        socket: str | None = None,
        token: str = "",
        grpc: bool = False,
        authorities: bytes | None = None,
        proxy: str | None = None,
    ) -> None:
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        self._transport = HTTPTransport(
            uds=socket,
            proxy=None if socket else proxy or _DIRECT,
            http_version=HTTPVersion.HTTP2 if grpc else None,
            tls_ca_cert=authorities,
            tls_include_system_certs=url.startswith("https:") and not authorities,
            use_system_dns=True,
            follow_redirects=False,  # the host's authorizer has seen only this URL
            enable_otel=False,
        )
        self._client = service.AgentPluginClient(
            url.rstrip("/"),
            protocol=ProtocolType.GRPC if grpc else ProtocolType.CONNECT,
            send_compression=None,
            read_max_bytes=MAX_MESSAGE_BYTES,
            http_client=Client(_Bounded(self._transport)),
        )

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def greet(self) -> pb.GetInfoResponse:
        try:
            return await _within(CALL_SECONDS, self._client.get_info(pb.GetInfoRequest(), headers=self._headers))
        except LinkError as error:
            raise NotLaunched(_reason(error), f"GetInfo: {error.said or error.code.value}.") from None

    async def events(
        self, request: pb.ExecuteRequest | pb.ResumeRequest, headers: Mapping[str, str]
    ) -> AsyncGenerator[pb.ExecuteEvent]:
        sent = {**self._headers, **headers}
        if isinstance(request, pb.ResumeRequest):
            stream = self._client.resume(request, headers=sent)
        else:
            stream = self._client.execute(request, headers=sent)
        with _translated():
            async with aclosing(cast(AsyncGenerator[pb.ExecuteEvent], stream)):
                async for event in stream:
                    yield event

    async def approve(self, request: pb.ApproveRequest) -> pb.ApproveResponse:
        return await _within(CALL_SECONDS, self._client.approve(request, headers=self._headers))

    async def cancel(self, request: pb.CancelRequest) -> None:
        await _within(CANCEL_SECONDS, self._client.cancel(request, headers=self._headers))


def _reason(error: LinkError) -> Reason:
    if error.code in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED):
        return "token_refused"
    if error.code == Code.DEADLINE_EXCEEDED:
        return "no_answer"
    return "unreachable" if error.broken and isinstance(error.failure, OSError) else "bad_handshake"


async def _within(seconds: float, call: Awaitable[T]) -> T:
    """The library's own time limit rests on `wait_for`, which in Python 3.11 can lose a cancellation."""
    try:
        async with asyncio.timeout(seconds):
            with _translated():
                return await call
    except TimeoutError:
        raise LinkError(ConnectError(Code.DEADLINE_EXCEEDED, f"it did not answer within {seconds:g} s")) from None


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except ConnectError as error:
        if isinstance(error.__cause__, asyncio.CancelledError):  # the library would swallow an interrupt
            raise error.__cause__ from None
        raise LinkError(error) from None


class _Bounded:
    """The library limits each message of a stream, but reads any other body whole before it looks at the size."""

    def __init__(self, transport: HTTPTransport) -> None:
        self._transport = transport

    async def execute(self, request: Request) -> Response:
        response = await self._transport.execute(request)
        streams = response.status == 200 and request.url.endswith(("/Execute", "/Resume"))
        return Response(
            status=response.status,
            http_version=response.http_version,
            headers=response.headers,
            content=_at_most(MAX_STREAM_BYTES if streams else _MAX_UNARY_BYTES, response),
            trailers=response.trailers,
        )


async def _at_most(limit: int, response: Response) -> AsyncIterator[Any]:
    size = 0
    async with response:
        async for chunk in response.content:
            if (size := size + len(memoryview(chunk))) > limit:
                raise ConnectError(Code.RESOURCE_EXHAUSTED, f"it sent a response of over {limit >> 20} MiB")
            yield chunk
