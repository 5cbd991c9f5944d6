"""The tool that puts questions to a human."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from reeve.core.actions import Action, Part
from reeve.core.conversation import ToolSpec
from reeve.core.interactions import Choice, Interaction, Question
from reeve.core.text import shorten
from reeve.gate.asking import Asking, refusal
from reeve.gate.redaction import Redaction
from reeve.tools.tool import Arguments, Job, Passage, Result

_TEXT = {"type": "string", "minLength": 1, "maxLength": 4000}
_CHOICE = {
    "type": "object",
    "properties": {"label": _TEXT, "description": {"type": "string", "maxLength": 4000}},
    "required": ["label"],
    "additionalProperties": False,
}
_QUESTION = {
    "type": "object",
    "properties": {
        "prompt": _TEXT,
        "title": _TEXT,
        "options": {"type": "array", "items": {"anyOf": [_TEXT, _CHOICE]}, "maxItems": 20},
    },
    "required": ["prompt"],
    "additionalProperties": False,
}


class AskUser:
    spec = ToolSpec(
        "ask_user",
        "Ask the user what you cannot find out yourself. The answer may take hours, so ask everything at once."
        " Never ask for permission to make a call: make it, and the user is asked.",
        {
            "type": "object",
            "properties": {"questions": {"type": "array", "items": _QUESTION, "minItems": 1, "maxItems": 4}},
            "required": ["questions"],
            "additionalProperties": False,
        },
    )
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {}

    def __init__(self, asking: Asking, redaction: Redaction) -> None:
        self._asking, self._mask = asking, redaction.mask

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        return ""

    async def describe(self, arguments: Arguments) -> Action:
        title = " ".join(question["prompt"] for question in arguments["questions"])
        return Action(title=title, parts=(Part(text="ask the user", effect="read", program=self.spec.name),))

    async def run(self, arguments: Arguments, job: Job) -> Result:
        questions = tuple(self._question(f"q{number}", it) for number, it in enumerate(arguments["questions"], 1))
        asked = await self._asking.open(
            job.call_id, kind="clarification", title=questions[0].title, effect="read", questions=questions
        )
        return _result(await self._asking.outcome(asked.id))

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        asked = self._asking.latest(job.call_id)
        return _result(await self._asking.outcome(asked.id)) if asked and asked.kind == "clarification" else None

    def _question(self, question_id: str, written: Mapping[str, Any]) -> Question:
        options = [{"label": it} if isinstance(it, str) else it for it in written.get("options", ())]
        choices = tuple(Choice(self._mask(it["label"]), self._mask(it.get("description", ""))) for it in options)
        title, prompt = self._mask(written.get("title", written["prompt"])), self._mask(written["prompt"])
        return Question(question_id, shorten(title, 80), prompt, choices)


def _result(interaction: Interaction) -> Result:
    if interaction.status != "answered" or not interaction.answer:
        return Result(status="failed", passages=(Passage(f"No answer. {refusal(interaction)}"),))
    lines = [
        f"Q: {question.prompt}\nA: {given.words}"
        for question, given in zip(interaction.questions, interaction.answer.answers, strict=True)
    ]
    return Result(passages=(Passage("\n".join(lines)),))
