"""How a browser holds a session's token: one half in an HttpOnly cookie, and one that the page sends in a header.

Neither opens anything alone. Another site's request lacks the header, which stops CSRF. So does whatever another
port of this host learns, to which browsers also send the cookie.
"""

from math import ceil

from starlette.requests import Request
from starlette.responses import Response

from reeve.http.wire import reply

PROOF_HEADER = "x-reeve-proof"
_PROOF_CHARS = 24


def session_token(request: Request) -> str:
    cookie, proof = request.cookies.get(_name(request)), request.headers.get(PROOF_HEADER)
    return cookie + proof if cookie and proof else ""


def handing_over(request: Request, token: str, lifetime_s: float) -> Response:
    """An empty token with no lifetime takes the cookie back."""
    # A proxy that ends TLS shows only in the origin.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    cookie, response = token[:-_PROOF_CHARS], reply({"proof": token[-_PROOF_CHARS:]})
    response.set_cookie(_name(request), cookie, ceil(lifetime_s), secure=secure, httponly=True, samesite="strict")
    return response


def _name(request: Request) -> str:
    """With the port, so that two servers on one host, or two tunnels, do not log each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"reeve-{port}" if port.isdecimal() else "reeve"
