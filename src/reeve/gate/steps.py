"""Working through the steps of a plan or a group call. Progress is in the journal, so resuming is starting again."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from itertools import groupby
from typing import Literal

from reeve.core.conversation import Call
from reeve.core.events import Step
from reeve.core.tasks import together
from reeve.gate.asking import Parked
from reeve.gate.planning import PLAN
from reeve.journal.state import CallState, ThreadState
from reeve.tools.tool import Passage, Result

MAX_AT_ONCE = 50
LaneStatus = Literal["done", "failed", "unknown", "untouched"]
_STATUSES: tuple[LaneStatus, ...] = ("done", "failed", "unknown", "untouched")


async def run_steps(thread: ThreadState, whole: CallState, run: Callable[[Call], Awaitable[None]]) -> None:
    """Batch by batch, until more lanes have failed than may. A lane is one host's steps, or all of a plan's."""
    failures, parked, slots = 0, False, asyncio.Semaphore(MAX_AT_ONCE)

    async def run_lane(lane: Sequence[CallState]) -> None:
        nonlocal failures, parked
        try:
            async with slots:
                for step in lane:
                    if not step.finished:
                        await run(step.call)
                    if not _succeeded(step):
                        failures += 1
                        return
        except Parked:
            parked = True  # but the other hosts of the batch finish first

    for _, batch in groupby(whole.steps, key=lambda step: step.batch):
        await together(*map(run_lane, _lanes(thread, list(batch)).values()))
        if parked:
            raise Parked
        if failures > whole.call.arguments.get("max_failures", 0):
            return


def report(thread: ThreadState, whole: CallState) -> Result:
    lanes = _lanes(thread, whole.steps)
    statuses = {name: _status(lane) for name, lane in lanes.items()}
    status: Literal["ok", "failed", "unknown"] = "ok" if set(statuses.values()) == {"done"} else "failed"
    if "unknown" in statuses.values():
        status = "unknown"
    if whole.call.tool == PLAN:
        [steps] = lanes.values()
        summary = f"{sum(map(_succeeded, steps))} of {len(steps)} steps are done."
        passages = (Passage(_text(step), f"step {number}: {_outcome(step)}") for number, step in enumerate(steps, 1))
        return Result(status=status, summary=summary, passages=tuple(passages))
    by_status = {it: [host for host in lanes if statuses[host] == it] for it in _STATUSES}
    alike: dict[tuple[LaneStatus, str], list[str]] = defaultdict(list)
    for host, (action, *checks) in lanes.items():
        if statuses[host] != "untouched" or action.judged:
            texts = [_text(action), *(f"[check]\n{_text(check)}" for check in checks if _succeeded(action))]
            alike[statuses[host], "\n".join(texts)].append(host)
    return Result(
        status=status,
        summary="; ".join(f"{it}: {', '.join(hosts)}" for it, hosts in by_status.items() if hosts),
        passages=tuple(Passage(text, f"{', '.join(hosts)}: {it}") for (it, text), hosts in alike.items()),
    )


def _lanes(thread: ThreadState, steps: Sequence[Step]) -> dict[str, list[CallState]]:
    lanes = defaultdict(list)
    for step in steps:
        lanes[step.lane].append(thread.calls[step.call.id])
    return lanes


def _status(lane: Sequence[CallState]) -> LaneStatus:
    outcomes = [_outcome(step) for step in lane]
    if outcomes[0] in ("cancelled", "denied"):
        return "untouched"
    if "unknown" in outcomes:
        return "unknown"
    return "done" if set(outcomes) == {"ok"} else "failed"


def _outcome(step: CallState) -> str:
    return step.finished.status if step.finished else "cancelled"


def _succeeded(step: CallState) -> bool:
    return _outcome(step) == "ok"


def _text(step: CallState) -> str:
    return step.finished.text if step.finished else ""
