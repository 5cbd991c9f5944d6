"""Finding secrets that are not known yet."""

from collections.abc import Iterator

from reeve.secrets.spans import Span, linear


def detect(data: bytes) -> Iterator[Span]:
    for match in linear(rb"gh[pousr]_[A-Za-z0-9]{36,}").finditer(data):
        yield Span(*match.span(), "github")
    for match in linear(rb"""(?i)(?:password|secret|token|api_key)["']? ?[:=] ?["']?([^\s"'$]{6,})""").finditer(data):
        yield Span(*match.span(1), "password")
