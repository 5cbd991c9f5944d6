"""The calls and results in a request, whichever API it was written for."""

from collections.abc import Iterator
from typing import Any, Literal

_Entry = tuple[Literal["call", "result", "prompt"], str, Any]  # what it is, the call's id, a result's content


def tool_results(body: dict[str, Any]) -> list[str]:
    """Each result's text, in the order of the calls. Raises `ValueError` unless calls and results pair up."""
    results: dict[str, str] = {}
    waiting: set[str] = set()
    previous = ""
    for kind, call_id, content in _entries(body):
        if kind == "result":
            if call_id not in waiting:
                raise ValueError(f"the result for {call_id!r} follows no open tool call")
            waiting.remove(call_id)
            results[call_id] = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
        elif waiting and (kind == "prompt" or previous == "result"):
            break
        elif kind == "call":
            if not call_id or call_id in results:
                raise ValueError(f"the tool call id {call_id!r} is empty or used twice")
            waiting.add(call_id)
            results[call_id] = ""
        previous = kind
    if waiting:
        raise ValueError(f"no result follows the tool call {min(waiting)!r}")
    return list(results.values())


def _entries(body: dict[str, Any]) -> Iterator[_Entry]:
    history = body.get("messages") or body.get("input")
    for item in history if isinstance(history, list) else ():
        role, content = item.get("role"), item.get("content")
        if role == "assistant":
            for made in item.get("tool_calls") or ():
                yield "call", made["id"], None
            for block in content if isinstance(content, list) else ():
                if block["type"] == "tool_use":
                    yield "call", block["id"], None
        elif role == "user":
            for block in content if isinstance(content, list) else [{"type": "text"}]:
                if block["type"] == "tool_result":
                    yield "result", block["tool_use_id"], block.get("content", "")
                else:
                    yield "prompt", "", None
        elif role == "tool":
            yield "result", item["tool_call_id"], content
        elif item.get("type") in ("function_call", "custom_tool_call"):
            yield "call", item["call_id"], None
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            yield "result", item["call_id"], item["output"]
