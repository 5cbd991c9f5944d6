"""A Python function as a tool."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar, Literal

from msgspec import Struct

from reeve.core.actions import Action, Effect, Part
from reeve.core.conversation import ToolSpec
from reeve.tools.tool import Arguments, Job, Passage, Result


class Tool(Struct, frozen=True, kw_only=True):
    """A tool of the program that embeds Reeve. It is judged by `effect`, and what it returns is redacted."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[str]]
    effect: Effect = "opaque"


class FunctionTool:
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {"*": "text"}

    def __init__(self, function: Tool) -> None:
        self.spec = ToolSpec(function.name, function.description, function.schema)
        self._function = function

    async def describe(self, arguments: Arguments) -> Action:
        text = f"{self.spec.name} {json.dumps(arguments, ensure_ascii=False)}"
        return Action(title=text, parts=(Part(text=text, effect=self._function.effect, program=self.spec.name),))

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        return ""

    async def run(self, arguments: Arguments, job: Job) -> Result:
        try:
            return Result(passages=(Passage(str(await self._function.run(dict(arguments)))),))
        except Exception as error:
            return Result(status="failed", summary=f"The tool failed: {type(error).__name__}: {error}")

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        if self._function.effect == "read":
            return None
        return Result(status="unknown", summary="outcome unknown: it was cut short. Look before you repeat it.")
