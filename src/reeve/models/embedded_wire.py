"""What Reeve and the embedded model's process say to each other, as lines of JSON."""

from msgspec import Struct

from reeve.core.errors import ErrorKind

# Many models allow more, but on a CPU a prompt this long already takes minutes to read.
CONTEXT_TOKENS = 4096


class Chat(Struct, frozen=True):
    """The only request. It is answered with deltas and then `Done`, or with `Overflow` or `Failure`."""

    messages: list[dict[str, str]]  # role and content
    grammar: str | None  # in llguidance's dialect of Lark


class Notice(Struct, frozen=True, tag=True):
    message: str


class Ready(Struct, frozen=True, tag=True):
    """The model is loaded."""


class Delta(Struct, frozen=True, tag=True):
    text: str


class Done(Struct, frozen=True, tag=True):
    input_tokens: int
    output_tokens: int
    truncated: bool


class Overflow(Struct, frozen=True, tag=True):
    """The chat leaves no room for a reply."""


class Failure(Struct, frozen=True, tag=True):
    kind: ErrorKind
    message: str


Report = Notice | Ready | Delta | Done | Overflow | Failure
