"""Chat Completions, as OpenAI defines it and as the servers that imitate it really speak it."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct, convert

from reeve.core.conversation import Call, CallResult, Message, Prompt, Reply, Request
from reeve.models.dialect import (
    Encode,
    TokenCount,
    as_json,
    listed,
    model_name,
    sendable,
    spoken,
    tool_name,
    with_history,
)
from reeve.models.draft import Draft, Fields, Piece, Tokens, argument_text, pieces_of
from reeve.models.failures import Failure, reported
from reeve.models.providers import Endpoint

if TYPE_CHECKING:
    from openai.types import chat
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

PATH = "/chat/completions"


def body(request: Request, endpoint: Endpoint, encode: Encode) -> bytes:
    params: CompletionCreateParamsStreaming = {
        "model": model_name(request),
        "messages": [],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        params["tools"] = [
            {"type": "function", "function": {"name": t.name, "description": t.description, "parameters": t.schema}}
            for t in request.tools
        ]
    preset, limit = endpoint.preset, endpoint.settings.max_output_tokens
    if preset.openai_fields and request.cache_key:
        params["prompt_cache_key"] = request.cache_key[:64]
    if limit and preset.openai_fields:
        params["max_completion_tokens"] = limit
    elif limit:
        params["max_tokens"] = limit
    if sampling := endpoint.sampling:
        params["temperature"], params["top_p"] = sampling.temperature, sampling.top_p
    asks = preset.cache_on_request and params["model"].startswith(preset.cache_on_request)
    caching = {"cache_control": {"type": "ephemeral"}} if asks else {}
    system: chat.ChatCompletionSystemMessageParam = {"role": "system", "content": request.system}
    history = [listed([system])] if request.system else []
    history += map(encode, _alternating(sendable(request.messages)))
    return with_history({**params, **caching}, "messages", history)


def items(message: Message, endpoint: Endpoint, model: str) -> "list[chat.ChatCompletionMessageParam]":
    match message:
        case Prompt(text):
            return [{"role": "user", "content": spoken(text)}]
        case CallResult(call_id, text):
            return [{"role": "tool", "tool_call_id": call_id, "content": spoken(text)}]
        case Reply():
            return [_assistant(message, endpoint, model)]


def _alternating(messages: list[Message]) -> Iterator[Message]:
    """Many chat templates refuse two user messages in a row."""
    prompts: list[Prompt] = []
    for message, following in zip_longest(messages, messages[1:]):
        if type(message) is Prompt and (prompts or type(following) is Prompt):
            prompts.append(message)
            if type(following) is not Prompt:
                yield _joined(tuple(prompts))
                prompts.clear()
        else:
            yield message


@lru_cache(maxsize=32)
def _joined(prompts: tuple[Prompt, ...]) -> Prompt:
    return Prompt("\n\n".join(prompt.text for prompt in prompts))


def _assistant(reply: Reply, endpoint: Endpoint, model: str) -> "chat.ChatCompletionAssistantMessageParam":
    message: chat.ChatCompletionAssistantMessageParam = {"role": "assistant", "content": reply.text or None}
    calls: list[chat.ChatCompletionMessageFunctionToolCallParam] = []
    for piece, fields in pieces_of(reply, model, endpoint.api):
        if isinstance(piece, Call):
            if not calls and not fields and (signature := endpoint.preset.stand_in_signature):
                fields = {"extra_content": {"google": {"thought_signature": signature}}}
            name, arguments = tool_name(piece), as_json(piece.arguments)
            calls.append({"id": piece.id, "type": "function", "function": {"name": name, "arguments": arguments}})
            cast(Fields, calls[-1]).update(fields)
        else:
            cast(Fields, message).update(fields)
    if calls:
        message["tool_calls"] = calls
    return message


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Any = None  # Gemini's thought signature


class _ContentPart(Struct):
    text: str = ""


class _Delta(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Fields] | None = None
    extra_content: Any = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(Struct):
    cached_tokens: TokenCount = None
    cache_write_tokens: TokenCount = None


class _Usage(Struct):
    prompt_tokens: TokenCount = None
    completion_tokens: TokenCount = None
    total_tokens: TokenCount = None
    prompt_tokens_details: _PromptDetails | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Reader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._reasoning, self._text = draft.open("reasoning"), draft.open("text")
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[Fields] = []
        self._calls = _Calls(draft)

    def event(self, data: Any) -> None:
        chunk = convert(data, _Chunk)
        if chunk.error:
            raise reported(chunk.error)
        if chunk.usage:
            self._draft.tokens = _tokens(chunk.usage)
        for choice in (chunk.choices or [])[:1]:
            self._take(choice.delta or choice.message or _Delta())
            match choice.finish_reason:
                case "error":
                    raise Failure("the reply ended in an error", status=500)
                case "length":
                    self._draft.ending = "truncated"
                case "content_filter":
                    self._draft.ending = "declined"
                case str(reason) if reason:
                    self._draft.ending = self._draft.ending or "complete"

    def whole(self, data: Any) -> None:
        self.event(data)
        if data.get("choices"):
            self._draft.ending = self._draft.ending or "complete"

    def finish(self) -> None:
        self._reasoning.fields |= {name: "".join(fragments) for name, fragments in self._thoughts.items()}
        if self._details:
            self._reasoning.fields["reasoning_details"] = _merged(self._details)

    def _take(self, delta: _Delta) -> None:
        content = "".join(part.text for part in delta.content) if isinstance(delta.content, list) else delta.content
        self._draft.extend(self._text, content or delta.refusal or "")
        for name, thought in (("reasoning", delta.reasoning), ("reasoning_content", delta.reasoning_content)):
            if thought is not None:
                self._thoughts.setdefault(name, []).append(thought)
        self._details += delta.reasoning_details or ()
        if delta.extra_content:
            self._reasoning.fields["extra_content"] = delta.extra_content
        for call in delta.tool_calls or ():
            self._calls.take(call)


class _Calls:
    """Sorts fragments into calls. Servers leave out, repeat or reuse both ids and indexes, so each is only a hint."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._by_id: dict[tuple[int | None, str | int], Piece] = {}
        self._by_index: dict[int | None, Piece] = {}  # under None, the latest
        self._named_again = False

    def take(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        name, arguments = function.name or "", argument_text(function.arguments)
        if not (name or arguments or delta.id or delta.extra_content):
            return
        call = self._continued(delta, name, arguments)
        if call is None:
            call, self._named_again = self._draft.open("call", name or self._repeated_name(delta)), False
        elif name != call.tool:
            call.tool += name
        self._by_index[delta.index] = self._by_index[None] = call
        if delta.id:
            self._by_id[delta.index, delta.id] = call
        if delta.extra_content:
            call.fields["extra_content"] = delta.extra_content
        self._draft.extend(call, arguments)

    def _continued(self, delta: _CallDelta, name: str, arguments: str) -> Piece | None:
        """The call that a fragment belongs to, or None if it opens one."""
        call = self._by_id.get((delta.index, delta.id)) if delta.id else None
        if call is None and delta.id and (name or not arguments):
            return None
        if (call := call or self._by_index.get(delta.index)) is None:
            return None
        if name and call.tool and name != call.tool:
            rest_of_name = delta.id is None and delta.index is not None and not call.fragments
            return call if rest_of_name else None
        # The same name may come with every fragment of one call, or open the next. Only a second object tells.
        self._named_again |= bool(name and call.fragments)
        return None if self._named_again and arguments.lstrip().startswith("{") and _is_closed(call) else call

    def _repeated_name(self, delta: _CallDelta) -> str:
        previous = self._by_index.get(delta.index)
        return previous.tool if previous and self._named_again and delta.function and delta.function.arguments else ""


def _is_closed(call: Piece) -> bool:
    if not call.fragments or not call.fragments[-1].rstrip().endswith("}"):
        return False
    try:
        json.loads("".join(call.fragments))
    except (ValueError, RecursionError):
        return False
    return True


def _merged(details: list[Fields]) -> list[Fields]:
    """OpenRouter streams a block of reasoning as many details, and wants it back as one."""
    merged: list[Fields] = []
    for (kind, _), run in groupby(details, lambda detail: (detail.get("type"), detail.get("index"))):
        parts = list(run)
        if kind in ("reasoning.text", "reasoning.summary"):
            field = kind.removeprefix("reasoning.")
            filled = {name: value for part in parts for name, value in part.items() if value not in (None, "")}
            parts = [filled | {field: "".join(str(part.get(field) or "") for part in parts)}]
        merged += parts
    return merged


def _tokens(usage: _Usage) -> Tokens:
    prompt, details = usage.prompt_tokens or 0, usage.prompt_tokens_details or _PromptDetails()
    # Gemini bills thinking as output, but counts it only in the total.
    output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - prompt)
    return Tokens(prompt, output, details.cached_tokens or 0, details.cache_write_tokens or 0)


def reader(draft: Draft) -> _Reader:
    return _Reader(draft)
