"""What a model is told before the conversation starts. The words are in `prompts/`."""

import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from reeve.core.conversation import Call, CallResult, Message, ModelInfo, Prompt, Reply, ToolSpec

_PROMPTS = Path(__file__).with_name("prompts")


class Briefing(Struct, frozen=True):
    system: str
    examples: tuple[Message, ...]  # put before the history in each request
    tools: tuple[ToolSpec, ...]
    result_chars: int | None  # the loop cuts each result to this


class _Example(Struct, frozen=True, forbid_unknown_fields=True):
    question: str
    command: str
    result: str
    answer: str


class _SmallPrompt(Struct, frozen=True, forbid_unknown_fields=True):
    system: str
    result_chars: int
    tool: ToolSpec
    examples: tuple[_Example, ...]


def brief(model: ModelInfo, tools: Sequence[ToolSpec], context: str) -> Briefing:
    """The same arguments give the same briefing, which keeps a provider's prompt cache useful."""
    if model.small:
        return _brief_small(tools)
    return Briefing(operations_prompt(context), (), tuple(tools), None)


def operations_prompt(context: str) -> str:
    return f"{(_PROMPTS / 'operations.md').read_text('utf-8')}\n{context}".strip()


def _brief_small(tools: Sequence[ToolSpec]) -> Briefing:
    """One tool and examples of its use. The context is left out: a small model copies its paths into commands."""
    prompt = msgspec.convert(tomllib.loads((_PROMPTS / "small.toml").read_text("utf-8")), _SmallPrompt)
    if not any(tool.name == prompt.tool.name for tool in tools):
        return Briefing(prompt.system, (), (), prompt.result_chars)
    return Briefing(prompt.system, tuple(_exchanges(prompt)), (prompt.tool,), prompt.result_chars)


def _exchanges(prompt: _SmallPrompt) -> Iterator[Message]:
    for number, example in enumerate(prompt.examples, 1):
        call = Call(f"call_example{number}", prompt.tool.name, {"command": example.command})
        yield Prompt(example.question)
        yield Reply(calls=(call,))
        yield CallResult(call.id, example.result)
        yield Reply(example.answer)
