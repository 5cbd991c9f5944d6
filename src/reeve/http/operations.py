"""`POST /v1/ops/NAME`."""

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from reeve.control.control import Control
from reeve.core.tasks import race
from reeve.http.wire import parse, reply

PATH = "/v1/ops/{name}"


async def perform(control: Control, request: Request) -> Response:
    """A caller who leaves ends only the wait: `Control` finishes a change that has begun."""
    name, arguments = request.scope["path"].rpartition("/")[2], parse(await request.body())
    results: list[object] = []

    async def call() -> None:
        results.append(await control.call(request.state.principal, name, arguments))

    async def disconnection() -> None:
        await request.receive()  # after the body there is no other message

    await race(call(), disconnection())
    if not results:
        raise ClientDisconnect
    return reply(results[0])
