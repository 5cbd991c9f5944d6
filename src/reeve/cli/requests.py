"""An interaction as a person sees it, wherever the CLI shows one."""

from collections.abc import Iterator

from reeve.cli.output import moment, styled
from reeve.core.actions import LOCAL, Effect
from reeve.core.interactions import Context, Interaction, Question, QuestionAnswer

EFFECT_COLOURS: dict[Effect, str] = {"read": "green", "change": "yellow", "opaque": "magenta", "destroy": "red"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def describe(interaction: Interaction) -> str:
    lines = _permission(interaction) if interaction.kind == "permission" else _questions(interaction)
    return "\n".join(lines)


def how_to_answer(interaction: Interaction) -> str:
    if interaction.kind == "clarification":
        slots = " ".join("ANSWER" for _ in interaction.questions)
        return f"  reeve answer {interaction.id} {slots}\n  reeve deny {interaction.id} [--reason TEXT]"
    always = " [--always]" if interaction.context.always else ""
    return f"  reeve approve {interaction.id}{always}\n  reeve deny {interaction.id} [--reason TEXT]"


def read_answer(question: Question, typed: str) -> QuestionAnswer:
    """One option's label, or several with commas between, choose those options. Anything else is text."""
    labels = {choice.label.casefold(): choice.label for choice in question.options}
    for words in ([typed], typed.split(",")):
        if all(word.strip().casefold() in labels for word in words):
            return QuestionAnswer(question.id, tuple(labels[word.strip().casefold()] for word in words))
    return QuestionAnswer(question.id, text=typed.strip())


def question_lines(question: Question) -> Iterator[str]:
    yield styled(_indent(question.prompt, "  "), bold=True)
    for number, choice in enumerate(question.options, 1):
        yield styled(_indent(f"{number}. {choice.label}{choice.description and ': '}{choice.description}", "    "))


def diff_lines(diff: str) -> Iterator[str]:
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        yield styled(line, fg=_DIFF_COLOURS.get(line[:1]))


def _permission(interaction: Interaction) -> Iterator[str]:
    context, colour = interaction.context, EFFECT_COLOURS[interaction.effect]
    heading = styled(f"Permission needed: {interaction.effect}", fg=colour, bold=True)
    yield heading + styled(f"  {interaction.id}", dim=True)
    yield from _what(interaction.title, context)
    for item in context.plan:
        yield styled(
            f"  Step {item.step}: {item.effect or 'not judged yet'}", fg=EFFECT_COLOURS[item.effect or "opaque"]
        )
        lines = (*_what(item.title, item.context), *_facts(item.context, ("Note", item.note)))
        yield from (_indent(line, "  ") for line in lines)
    yield from _facts(context, ("Expires", moment(interaction.expires_at) if interaction.expires_at else ""))


def _what(title: str, context: Context) -> Iterator[str]:
    """The bar sets a command's own lines apart, so that none of them can pose as one of Reeve's."""
    yield styled(_indent(context.command or title, "  │ "), bold=True)
    yield from (f"  │ {line}" for line in diff_lines(context.diff))


def _facts(context: Context, last: tuple[str, str]) -> Iterator[str]:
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
    for label, value in facts:
        if value:
            yield f"  {styled(label.ljust(8), dim=True)}{styled(' '.join(value.split(chr(10))))}"


def _questions(interaction: Interaction) -> Iterator[str]:
    yield styled("The agent asks", fg="cyan", bold=True) + styled(f"  {interaction.id}", dim=True)
    for question in interaction.questions:
        yield from question_lines(question)


def _indent(text: str, margin: str) -> str:
    return margin + text.replace("\n", f"\n{margin}")
