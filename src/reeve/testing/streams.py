"""An answer as the event stream of each API."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import json

from reeve.testing.steps import Answer


def _id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(12).hex()}"


def _text(value: object) -> str:
    return json.encode(value).decode()


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {_text({'type': kind, **fields})}\n\n"


def _chat(answer: Answer, model: str) -> Iterator[str]:
    envelope = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 0, "model": model}

    def chunk(finish: str | None = None, **delta: Any) -> str:
        return f"data: {_text(envelope | {'choices': [{'index': 0, 'delta': delta, 'finish_reason': finish}]})}\n\n"

    yield chunk(role="assistant", content=answer.text)
    for index, (tool, arguments) in enumerate(answer.calls):
        function = {"name": tool, "arguments": _text(arguments)}
        yield chunk(tool_calls=[{"index": index, "id": _id("call"), "type": "function", "function": function}])
    yield chunk("tool_calls" if answer.calls else "stop")
    usage = {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.input_tokens + answer.output_tokens,
    }
    yield f"data: {_text(envelope | {'choices': [], 'usage': usage})}\n\n"
    yield "data: [DONE]\n\n"


def _responses(answer: Answer, model: str) -> Iterator[str]:
    response = {"id": _id("resp"), "object": "response", "created_at": 0, "model": model}
    output: list[dict[str, Any]] = []
    events: list[tuple[str, dict[str, Any]]] = [
        ("created", {"response": response | {"status": "in_progress", "output": []}})
    ]

    def add(item: dict[str, Any], empty: dict[str, Any], *between: tuple[str, dict[str, Any]]) -> None:
        at = {"output_index": len(output)}
        output.append(item | {"status": "completed"})
        events.append(("output_item.added", at | {"item": item | empty | {"status": "in_progress"}}))
        events.extend((kind, at | {"item_id": item["id"]} | fields) for kind, fields in between)
        events.append(("output_item.done", at | {"item": output[-1]}))

    if answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": []}
        add(
            {"type": "message", "id": _id("msg"), "role": "assistant", "content": [part]},
            {"content": []},
            ("content_part.added", {"content_index": 0, "part": part | {"text": ""}}),
            ("output_text.delta", {"content_index": 0, "delta": answer.text, "logprobs": []}),
        )
    for tool, arguments in answer.calls:
        if isinstance(arguments, str):
            item = {"type": "custom_tool_call", "id": _id("ctc"), "call_id": _id("call"), "name": tool}
            add(item | {"input": arguments}, {"input": ""})
            continue
        written = _text(arguments)
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": tool, "arguments": written}
        add(item, {"arguments": ""}, ("function_call_arguments.delta", {"delta": written}))
    usage = {
        "input_tokens": answer.input_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": answer.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": answer.input_tokens + answer.output_tokens,
    }
    events.append(("completed", {"response": response | {"status": "completed", "output": output, "usage": usage}}))
    for number, (kind, fields) in enumerate(events):
        yield _event(f"response.{kind}", sequence_number=number, **fields)


def _messages(answer: Answer, model: str) -> Iterator[str]:
    blocks: list[tuple[dict[str, Any], dict[str, str]]] = []
    if answer.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": answer.text}))
    for tool, arguments in answer.calls:
        opened = {"type": "tool_use", "id": _id("toolu"), "name": tool, "input": {}}
        blocks.append((opened, {"type": "input_json_delta", "partial_json": _text(arguments)}))
    message = {"type": "message", "id": _id("msg"), "model": model, "role": "assistant", "content": []}
    usage = {"input_tokens": answer.input_tokens, "output_tokens": 0}
    yield _event("message_start", message=message | {"stop_reason": None, "stop_sequence": None, "usage": usage})
    for index, (block, delta) in enumerate(blocks):
        yield _event("content_block_start", index=index, content_block=block)
        yield _event("content_block_delta", index=index, delta=delta)
        yield _event("content_block_stop", index=index)
    stop = {"stop_reason": "tool_use" if answer.calls else "end_turn", "stop_sequence": None}
    yield _event("message_delta", delta=stop, usage={"output_tokens": answer.output_tokens})
    yield _event("message_stop")


STREAMS: dict[str, Callable[[Answer, str], Iterator[str]]] = {
    "/v1/chat/completions": _chat,
    "/v1/responses": _responses,
    "/v1/messages": _messages,
}
