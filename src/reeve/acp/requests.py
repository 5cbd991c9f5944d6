"""Putting the inbox's interactions to an editor. It is one more place to answer, and the first answer wins."""

import msgspec
from acp import RequestError, schema
from pydantic import ValidationError

from reeve.acp.calls import diffs, heading, outline, verbatim
from reeve.acp.editor import Editor, Json
from reeve.core.errors import ReeveError
from reeve.core.interactions import Interaction
from reeve.core.requests import Wording, read_answer
from reeve.journal.state import CallState


async def choice(editor: Editor, asked: Interaction, call: CallState, cwd: str) -> str | None:
    """The id of the option that the person picks. None: the editor has cancelled the turn."""
    shown = outline(call, cwd) | {
        "title": heading(asked.context.command or asked.title, asked.effect, asked.context.hosts),
        "status": "pending",
        "content": [verbatim(Wording().describe(asked)), *diffs(call.call, cwd, asked.context.diff)],
    }
    if shown["kind"] == "read":  # some clients approve reads by themselves, and this one needs a person
        shown["kind"] = "other"
    options = [{"optionId": it.option_id, "name": it.label, "kind": it.kind} for it in asked.options]
    try:
        reply = await editor.ask({"toolCall": shown, "options": options, "_meta": {"interactionId": asked.id}})
        outcome = schema.RequestPermissionResponse.model_validate(reply).outcome
    except (RequestError, ValidationError):
        raise ReeveError("unavailable", "The editor gave no answer that Reeve can read.") from None
    return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else None


def questions_text(asked: Interaction) -> str:
    lines = []
    for question in asked.questions:
        options = [f"- {it.label}{it.description and ': '}{it.description}" for it in question.options]
        lines += [question.prompt, "\n".join(options)]
    how = "Answer in your next message" + (", with one line for each question." if len(asked.questions) > 1 else ".")
    return "\n\n" + "\n\n".join(filter(None, (*lines, how)))


def answers_in(text: str, asked: Interaction) -> list[Json]:
    """A line for each question. Any other text is the answer to all of them, for the agent to take apart."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    given = lines if len(lines) == len(asked.questions) else [text] * len(asked.questions)
    return [msgspec.to_builtins(answer) for answer in map(read_answer, asked.questions, given)]
