"""Which names this server answers to, and which web pages may call it."""

import re
from collections.abc import Iterable
from ipaddress import ip_address

from starlette.datastructures import Headers

from reeve.core.errors import ConfigError, ReeveError

_AUTHORITY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+?)\.?)(?::\d{1,5})?", re.ASCII)
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Origins:
    """A page can point a name of its own at this machine (DNS rebinding), so names have to be listed.

    It cannot do that with an address. The port is not compared, because a tunnel changes it.
    """

    def __init__(self, hosts: Iterable[str] = (), pages: Iterable[str] = ()) -> None:
        self._hosts = {"localhost", *map(_listed_host, hosts)}
        self.pages = sorted(map(_listed_origin, pages))

    def check(self, headers: Headers) -> None:
        authority = headers.get("host", "").lower()
        if (host := _host(authority)) not in self._hosts and not _is_address(host):
            raise ReeveError("permission_denied", "This server does not answer to that Host. See --allow-host.")
        allowed = (f"http://{authority}", f"https://{authority}", *self.pages)
        if any(origin.lower() not in allowed for origin in headers.getlist("origin")):
            raise ReeveError("permission_denied", "Pages of that Origin may not call this server. See --allow-origin.")


def _host(authority: str) -> str:
    match = _AUTHORITY.fullmatch(authority)
    return match["address"] or match["name"] if match else ""


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _listed_host(text: str) -> str:
    if host := text if _is_address(text) else _host(text.lower()):
        return host
    raise ConfigError(f"{text!r} is not a host's name. Write it like reeve.example.com, with no scheme or wildcard.")


def _listed_origin(text: str) -> str:
    """As a browser sends it."""
    scheme, _, authority = text.lower().removesuffix("/").partition("://")
    if scheme not in _DEFAULT_PORTS or not _host(authority):
        raise ConfigError(
            f"{text!r} is not an origin. Write it like https://ops.example.com, with no path or wildcard."
        )
    return f"{scheme}://{authority.removesuffix(_DEFAULT_PORTS[scheme])}"
