"""When a turn has to stop, whichever agent runs it."""

from collections.abc import Sequence

from reeve.core.errors import ReeveError
from reeve.journal.state import CallState, TurnState

WARN_REPEATS = 3
MAX_FAILED_REPEATS = 5
MAX_REPEATS = 12  # waiting for something to change is honest work, up to a point
_MEMORY = 8  # a cycle of more calls than this is left to the step limit


def check_limits(turn: TurnState) -> None:
    profile = turn.queued.profile
    if turn.steps >= profile.max_steps:
        raise ReeveError(
            "resource_exhausted", f"The turn reached its limit of {profile.max_steps} steps (--max-steps)."
        )
    if profile.max_cost is not None and turn.usage.cost_usd >= profile.max_cost:
        spent = f"${turn.usage.cost_usd:.4f}"
        raise ReeveError(
            "resource_exhausted", f"The turn cost {spent}, and its limit is ${profile.max_cost:g} (--max-cost)."
        )
    repeats = _repeats(turn.calls)
    if repeats >= (MAX_REPEATS if any(map(_succeeded, turn.calls[-repeats:])) else MAX_FAILED_REPEATS):
        raise ReeveError(
            "resource_exhausted", f"The agent is in a loop: its last {repeats} calls repeated earlier ones."
        )


def loop_warning(turn: TurnState) -> str | None:
    if _repeats(turn.calls) != WARN_REPEATS:
        return None
    return (
        "Notice from Reeve: you are repeating calls and learning nothing new. Try another way, or stop and explain"
        " what is in your way. If this goes on, the turn will be ended."
    )


def _repeats(calls: Sequence[CallState]) -> int:
    """How many of the latest calls, in a row, did what a recent one had done and ended the same way."""
    count = 0
    for index in range(len(calls) - 1, 0, -1):
        if not any(_same(calls[index], earlier) for earlier in calls[max(0, index - _MEMORY) : index]):
            break
        count += 1
    return count


def _same(one: CallState, other: CallState) -> bool:
    if (one.call.tool, one.call.arguments) != (other.call.tool, other.call.arguments):
        return False
    # An error often differs by a time or a request id, so failing again counts as the same ending.
    if not (_succeeded(one) or _succeeded(other)):
        return True
    return bool(one.finished and other.finished and one.finished.text == other.finished.text)


def _succeeded(call: CallState) -> bool:
    return call.finished is not None and call.finished.status == "ok"
