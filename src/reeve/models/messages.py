"""Anthropic's Messages API."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct, convert, structs

from reeve.core.conversation import Call, CallResult, Message, Prompt, Reply, Request
from reeve.models.dialect import Encode, TokenCount, model_name, sendable, spoken, tool_name, with_history
from reeve.models.draft import Draft, Fields, Piece, Tokens, argument_text, pieces_of
from reeve.models.failures import reported
from reeve.models.providers import Endpoint

if TYPE_CHECKING:
    from anthropic.types import ContentBlockParam
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

PATH = "/v1/messages"
OUTPUT_TOKENS = 32_000  # the API requires a limit
_BREAKPOINT = b',"cache_control":{"type":"ephemeral"}}'


def body(request: Request, endpoint: Endpoint, encode: Encode) -> bytes:
    context = endpoint.settings.context_tokens
    room = min(OUTPUT_TOKENS, context // 4 + 1) if context else OUTPUT_TOKENS
    params: MessageCreateParamsStreaming = {
        "model": model_name(request),
        "messages": [],
        "stream": True,
        "max_tokens": endpoint.settings.max_output_tokens or room,
    }
    if request.system.strip():
        params["system"] = [{"type": "text", "text": request.system, "cache_control": {"type": "ephemeral"}}]
    if request.tools:
        params["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema} for tool in request.tools
        ]
    return with_history(params, "messages", _turns(sendable(request.messages), encode))


def _turns(messages: list[Message], encode: Encode) -> Iterator[bytes]:
    """The user's and the model's turns alternate, from the user's first to the user's last."""
    turns = [b",".join(map(encode, run)) for _, run in groupby(messages, lambda message: type(message) is Reply)]
    # One breakpoint ends this request. The other is where the previous request ended: the API looks back only
    # twenty blocks for it, and many parallel calls would pass that.
    turns[-1:-4:-2] = [turn[:-1] + _BREAKPOINT for turn in turns[-1:-4:-2]]
    for number, blocks in enumerate(turns):
        yield b'{"role":"%b","content":[%b]}' % (b"assistant" if number % 2 else b"user", blocks)


def items(message: Message, endpoint: Endpoint, model: str) -> "list[ContentBlockParam]":
    match message:
        case Prompt(text):
            return [{"type": "text", "text": spoken(text)}]
        case CallResult(call_id, text, failed):
            return [{"type": "tool_result", "tool_use_id": call_id, "content": spoken(text), "is_error": failed}]
        case Reply():
            return [_block(piece, fields) for piece, fields in pieces_of(message, model, endpoint.api)]


def _block(piece: str | Call | None, fields: Fields) -> "ContentBlockParam":
    if isinstance(piece, Call):
        return {"type": "tool_use", "id": piece.id, "name": tool_name(piece), "input": piece.arguments}
    return cast("ContentBlockParam", fields) if piece is None else {"type": "text", "text": piece}


class _Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    name: str = ""
    input: Any = None


class _Delta(Struct):
    text: str = ""
    partial_json: str = ""
    thinking: str = ""
    signature: str = ""
    stop_reason: str | None = None


class _Usage(Struct):
    input_tokens: TokenCount = None  # only those that were neither read from the cache nor written to it
    output_tokens: TokenCount = None
    cache_read_input_tokens: TokenCount = None
    cache_creation_input_tokens: TokenCount = None


class _Message(Struct):
    content: list[Fields] | None = None
    usage: _Usage | None = None
    stop_reason: str | None = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: Any = None
    content_block: Fields | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None
    error: Any = None


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._pieces: dict[int, Piece] = {}
        self._counts = [0, 0, 0, 0]

    def event(self, data: Any) -> None:
        event = convert(data, _Event)
        if event.type == "error" or event.error:
            raise reported(event.error or data)
        delta = event.delta or _Delta()
        match event.type:
            case "message_start":
                self._count(convert(event.message, _Message).usage)
            case "content_block_start":
                self._open(event.index, convert(event.content_block, Fields))
            case "content_block_delta":
                piece = self._pieces.get(event.index) or self._open(event.index, {"type": "text"})
                self._draft.extend(piece, delta.text or delta.partial_json or delta.thinking)
                if delta.signature:
                    piece.fields["signature"] = f"{piece.fields.get('signature') or ''}{delta.signature}"
            case "message_delta":
                self._count(event.usage)
                if delta.stop_reason:
                    self._stop(delta.stop_reason)
            case "message_stop" if not self._draft.ending:
                self._stop(None)

    def whole(self, data: Any) -> None:
        message = convert(data, _Message)
        if message.error:
            raise reported(message.error)
        if message.content is not None:
            for index, block in enumerate(message.content):
                self._open(index, block)
            self._count(message.usage)
            self._stop(message.stop_reason)

    def finish(self) -> None:
        for piece in self._draft.pieces:
            if piece.fields.get("type") == "thinking":
                piece.fields["thinking"] = "".join(piece.fragments)

    def _open(self, index: int, fields: Fields) -> Piece:
        block = convert(fields, _Block)
        if block.type == "tool_use":
            piece = self._draft.open("call", block.name)
            content = "" if block.input == {} else argument_text(block.input)
        else:
            piece = self._draft.open("text" if block.type == "text" else "reasoning")
            content = block.text or block.thinking
            if block.type in ("thinking", "redacted_thinking"):
                piece.fields = fields
        self._draft.extend(piece, content)
        self._pieces[index] = piece
        return piece

    def _count(self, usage: _Usage | None) -> None:
        """Counts are running totals, and a later event may leave some out."""
        later = structs.astuple(usage or _Usage())
        self._counts = [new or old for new, old in zip(later, self._counts, strict=True)]
        fresh, output, read, written = self._counts
        self._draft.tokens = Tokens(fresh + read + written, output, read, written)

    def _stop(self, reason: str | None) -> None:
        if reason in ("max_tokens", "model_context_window_exceeded"):
            self._draft.ending = "truncated"
        else:
            self._draft.ending = "declined" if reason == "refusal" else "complete"


def reader(draft: Draft) -> _Reader:
    return _Reader(draft)
