"""A turn that has to end with a verdict on what it looked at."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from reeve.core.actions import Action, Part
from reeve.core.conversation import ToolSpec
from reeve.core.events import Finding
from reeve.core.launch import Failure
from reeve.journal.state import TurnState
from reeve.tools.schema import arguments_schema
from reeve.tools.tool import Arguments, Job, Result

INSTRUCTION = (
    "# This is an unattended check\n\nNobody is watching. Look at what you were asked to check, and then call"
    " `report_verdict`. Without that call the check counts as unknown."
)


class ReportVerdict:
    spec = ToolSpec(
        "report_verdict",
        "Give this check's result. `ok`: you saw that all is well. `alert`: a person should look. `unknown`: you could"
        " not find out. Never say `ok` of something that you could not see.",
        arguments_schema(
            {
                "verdict": {"type": "string", "enum": ["ok", "alert", "unknown"]},
                "summary": {
                    "type": "string",
                    "maxLength": 2000,
                    "description": "A sentence or two, with the evidence.",
                },
            }
        ),
    )
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {}

    async def describe(self, arguments: Arguments) -> Action:
        title = f"report the verdict {arguments['verdict']}"
        return Action(title=title, parts=(Part(text=title, effect="read", program=self.spec.name),))

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        return ""

    async def run(self, arguments: Arguments, job: Job) -> Result:
        return Result(summary="Recorded.")

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        return None


def finding_of(turn: TurnState, failure: Failure | None) -> Finding | None:
    """The last verdict counts. An alert stands even if the turn then fails, and an `ok` does not."""
    if not turn.queued.profile.check:
        return None
    reports = [
        Finding(**state.call.arguments)
        for state in turn.calls
        if state.call.tool == ReportVerdict.spec.name and state.finished and state.finished.status == "ok"
    ]
    if reports and (reports[-1].verdict == "alert" or not failure):
        return reports[-1]
    return Finding("unknown", failure.message if failure else "The agent gave no verdict.")
