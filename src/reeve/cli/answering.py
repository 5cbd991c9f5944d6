"""`reeve approve`, `reeve deny` and `reeve answer`."""

from collections.abc import Awaitable, Callable

import click

from reeve.cli.completion import complete_interaction
from reeve.cli.following import Manner, follow, following_options
from reeve.cli.opening import with_node
from reeve.cli.output import emit, warn
from reeve.core.interactions import Interaction, Question
from reeve.core.requests import read_answer
from reeve.runtime.interactions import Interactions
from reeve.runtime.node import Node


def _answering(command: Callable[..., int]) -> Callable[..., int]:
    command = click.option("--no-resume", is_flag=True, help="Only record the answer.")(following_options(command))
    return click.argument("interaction_id", metavar="ID", shell_complete=complete_interaction)(command)


@click.command()
@_answering
@click.option("--always", is_flag=True, help="Also store the rule that `reeve inbox ID` shows.")
def approve(interaction_id: str, always: bool, no_resume: bool, manner: Manner) -> int:
    """Let a call run, and follow the turn."""
    option = "allow_always" if always else "allow_once"
    return _settle(interaction_id, lambda inbox: inbox.respond(interaction_id, option), no_resume, manner)


@click.command()
@_answering
@click.option("--reason", default="", help="What to tell the agent.")
def deny(interaction_id: str, reason: str, no_resume: bool, manner: Manner) -> int:
    """Refuse a call or decline a question, and follow the turn."""
    return _settle(interaction_id, lambda inbox: inbox.refuse(interaction_id, reason), no_resume, manner)


@click.command()
@_answering
@click.argument("answers", metavar="ANSWER...", nargs=-1, required=True)
def answer(interaction_id: str, answers: tuple[str, ...], no_resume: bool, manner: Manner) -> int:
    """Answer the agent's questions, one ANSWER for each, and follow the turn.

    An ANSWER is an option's label, several labels with commas between, or your own words.
    """

    async def give(inbox: Interactions) -> Interaction:
        # An answer too many gets a question that does not exist, so that the inbox refuses it like any other.
        questions = (*inbox.get(interaction_id).questions, Question("", "", ""))
        return await inbox.answer(interaction_id, list(map(read_answer, questions, answers)))

    return _settle(interaction_id, give, no_resume, manner)


def _settle(
    interaction_id: str, write: Callable[[Interactions], Awaitable[Interaction]], no_resume: bool, manner: Manner
) -> int:
    async def work(node: Node) -> int:
        asking = node.journal.turn(node.interactions.get(interaction_id).turn_id)
        turn = node.journal.turn(asking.parent) if asking.parent else asking
        thread_id = turn.thread_id
        before = node.journal.head(thread_id).seq
        interaction = await write(node.interactions)
        if interaction.answer and interaction.answer.option_id == "allow_always":
            for remembered in interaction.context.always:
                warn(f"Stored: {remembered.description} `reeve warden allowed` lists such rules.", dim=True)
        if not no_resume:
            return await follow(node, turn.id, manner, after=before)
        if manner.as_json:
            emit(node.result(turn.id))
        else:
            warn(f"{interaction_id} is {interaction.status}. `reeve resume {thread_id}` carries on, if needed.")
        return 0

    return with_node(work)
