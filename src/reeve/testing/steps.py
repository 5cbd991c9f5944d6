"""What a scripted model can do with one request."""

from typing import Any

from msgspec import Struct


class Answer(Struct, frozen=True):
    text: str = ""
    calls: tuple[tuple[str, dict[str, Any] | str], ...] = ()
    input_tokens: int = 10
    output_tokens: int = 5


class Failure(Struct, frozen=True):
    status: int
    message: str
    retry_after: float | None = None


def say(text: str, *, input_tokens: int = 10, output_tokens: int = 5) -> Answer:
    """Answer in words, and report that usage."""
    return Answer(text, (), input_tokens, output_tokens)


def call(tool: str, /, **arguments: Any) -> Answer:
    """Call one tool. Wrap it in `calls` to add words or to set the usage."""
    return Answer(calls=((tool, arguments),))


def freeform(tool: str, text: str) -> Answer:
    """Call a tool that takes plain text. Only the Responses API has such tools."""
    return Answer(calls=((tool, text),))


def calls(*steps: Answer, text: str = "", input_tokens: int = 10, output_tokens: int = 5) -> Answer:
    """Make several calls in one response."""
    return Answer(text, tuple(made for step in steps for made in step.calls), input_tokens, output_tokens)


def fail(status: int, message: str, *, retry_after: float | None = None) -> Failure:
    """Refuse the request with an HTTP error. `retry_after=0` spares a test the client's back-off."""
    return Failure(status, message, retry_after)
