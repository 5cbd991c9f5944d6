"""Putting the inbox's interactions to an editor. It is one more place to answer, and the first answer wins."""

from collections.abc import Iterator

from acp import RequestError, schema
from pydantic import ValidationError

from reeve.acp.calls import diffs, heading, outline, verbatim
from reeve.acp.editor import Editor, Json
from reeve.core.actions import LOCAL
from reeve.core.errors import ReeveError
from reeve.core.interactions import Context, Interaction
from reeve.journal.state import CallState


async def choice(editor: Editor, asked: Interaction, call: CallState, cwd: str) -> str | None:
    """The id of the option that the person picks. None: the editor has cancelled the turn."""
    shown = outline(call, cwd) | {
        "title": heading(asked.context.command or asked.title, asked.effect, asked.context.hosts),
        "status": "pending",
        "content": [verbatim("\n".join(_lines(asked))), *diffs(call.call, cwd, asked.context.diff)],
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
    return [{"question_id": question.id, "text": words} for question, words in zip(asked.questions, given, strict=True)]


def _lines(asked: Interaction) -> Iterator[str]:
    yield f"Permission needed: {asked.effect}  {asked.id}"
    yield from _facts(asked.title, asked.context, ("Expires", asked.expires_at or ""))
    for item in asked.context.plan:
        yield f"Step {item.step}: {item.effect or 'not judged yet'}"
        yield from (f"  {line}" for line in _facts(item.title, item.context, ("Note", item.note)))


def _facts(title: str, context: Context, last: tuple[str, str]) -> Iterator[str]:
    """The bar sets a command's own lines apart, so that none of them can pose as one of Reeve's."""
    yield from (f"│ {line}" for line in f"{context.command or title}\n{context.diff}".rstrip("\n").split("\n"))
    facts = [
        ("Why", context.reason),
        *(("Lost", loss) for loss in context.losses if loss not in context.reason),
        ("Hosts", ", ".join(context.hosts) if context.hosts != (LOCAL,) else ""),
        ("As", "root, through sudo" if context.become else ""),
        ("Folder", context.cwd),
        ("Target", ", ".join(f"{key}={value or 'unknown'}" for key, value in context.target.items())),
        ("Secrets", ", ".join(context.secrets)),
        *(("Always", remembered.description) for remembered in context.always),
        last,
    ]
    yield from (label.ljust(8) + value.replace("\n", " ") for label, value in facts if value)
