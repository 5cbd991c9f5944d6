"""The page's files, its session, and the signal that tells it when to ask the operations again."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, request_response

from reeve.control import logins
from reeve.control.principals import Principal
from reeve.http.access import Access
from reeve.http.web import cookies
from reeve.http.wire import reply
from reeve.journal.reader import Reader
from reeve.runtime.store import Store

LINK_HEADER = "x-reeve-link"
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with no policy allowed, no string can become markup
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


def routes(store: Store, access: Access) -> list[Route]:
    return [
        *_files(),
        Route("/web/login", partial(_log_in, store), methods=["POST"]),
        Route("/web/logout", partial(_log_out, store), methods=["POST"]),
        Route("/web/pulse", access.guard(request_response(partial(_pulse, store.journal))), methods=["GET"]),
    ]


def _files() -> Iterator[Route]:
    async def send(content: bytes, media_type: str, request: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    for file in (files("reeve.http.web") / "static").iterdir():
        if media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]):
            path = "/" if file.name == "index.html" else f"/web/{file.name}"
            yield Route(path, partial(send, file.read_bytes(), media_type))


async def _log_in(store: Store, request: Request) -> Response:
    """The link's token comes in a header, which no form on another site can set."""
    return cookies.handing_over(request, *await logins.log_in(store, request.headers.get(LINK_HEADER, "")))


async def _log_out(store: Store, request: Request) -> Response:
    await logins.log_out(store, cookies.session_token(request))
    return cookies.handing_over(request, "", 0)


async def _pulse(journal: Reader, request: Request) -> Response:
    """Who is asking, and values that change when a list does. It holds no content, so it is not audited."""
    principal: Principal = request.state.principal
    pulse: dict[str, object] = {"principal": principal.name, "grants": sorted(principal.grants)}
    if "interactions.read" in principal.grants:
        [(opened,)], pending = journal.execute("SELECT count(*) FROM interactions"), journal.count_pending()
        pulse |= {"pending": pending, "inbox": f"{pending}/{opened}"}
    if "threads.read" in principal.grants:
        pulse["threads"] = journal.execute("SELECT max(updated_at) FROM threads")[0][0]
    return reply(pulse)
