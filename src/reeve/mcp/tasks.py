"""Tasks, as 2025-11-25 has them and as the later extension does.

A task is a turn that the principal asked of the agent, and has the turn's id. Nothing is kept beside the journal, so
any later connection finds it, for as long as its thread is not pruned.
"""

from contextlib import suppress
from typing import Any, cast

from mcp import MCPError, types

from reeve.control.operations.turns import MAX_WAIT_S
from reeve.core import cursors
from reeve.core.clock import now
from reeve.core.errors import ReeveError
from reeve.core.events import TurnEnded
from reeve.core.text import shorten
from reeve.mcp import forms, results
from reeve.mcp.exchange import Exchange, waiting_for
from reeve.mcp.results import Json
from reeve.runtime.results import TurnResult

EXTENSION = "io.modelcontextprotocol/tasks"
CAPABILITY: Json = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}
POLL_MS = 2000
CANCEL_SECONDS = 30
_STALLED_SECONDS = 5  # longer than a new driver takes to start
_RELATED = "io.modelcontextprotocol/related-task"
_STATUSES = {
    "running": "working",
    "parked": "input_required",
    "done": "completed",
    "failed": "failed",
    "interrupted": "cancelled",
}
_OPEN = ("running", "parked")
_OWN = "SELECT id FROM turns WHERE requester = ? AND dispatch <> 'client' AND parent IS NULL"


class TaskParams(types.RequestParams):
    task_id: str


class UpdateParams(TaskParams):
    input_responses: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)


class Tasks:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._caller, self._node = exchange, exchange.caller, exchange.caller.control.node

    @property
    def negotiated(self) -> bool:
        return self._exchange.modern and EXTENSION in (self._exchange.capabilities.extensions or {})

    def created(self, turn_id: str) -> Json:
        task = self._task(self._node.result(turn_id))
        return {"resultType": "task", **task} if self._exchange.modern else {"task": task}

    async def get(self, params: TaskParams) -> Json:
        turn = await self._wait(self._own(params), 0)
        task, stalled = self._task(turn), now(-_STALLED_SECONDS)
        if turn.status == "running" and task["lastUpdatedAt"] < stalled:
            self._revive(turn.thread_id)
        if not self._exchange.modern:
            return task
        if turn.status == "parked":
            shown = map(self._node.journal.interaction, turn.pending if self._exchange.has_forms else ())
            return task | {"inputRequests": {asked.id: forms.input_request(asked) for asked in shown}}
        return task | {"result": _result(turn)} if task["status"] == "completed" else task

    async def result(self, params: TaskParams) -> Json:
        self._require_era(modern=False)
        turn_id = self._own(params)
        meta = {_RELATED: {"taskId": turn_id}}
        while (turn := await self._wait(turn_id, MAX_WAIT_S)).status in _OPEN:
            for asked in map(self._node.journal.interaction, turn.pending[:1]):
                await self._exchange.put_until_settled(asked, meta)
        return {key: it for key, it in _result(turn).items() if key != "resultType"} | {"_meta": meta}

    async def page(self, params: types.PaginatedRequestParams) -> Json:
        self._require_era(modern=False)
        principal = self._caller.principal
        principal.require("threads.read", "Listing tasks")
        after, _ = cursors.position("tasks", params.cursor, ("", ""))
        rows = self._node.journal.execute(
            f"{_OWN} AND id > ? ORDER BY id LIMIT ?", principal.name, after, cursors.PAGE + 1
        )
        shown, more = cursors.page("tasks", rows, cursors.PAGE, lambda row: (row[0], ""))
        tasks = [self._task(self._node.result(turn_id)) for (turn_id,) in shown]
        return {"tasks": tasks, **({"nextCursor": more} if more else {})}

    async def update(self, params: UpdateParams) -> Json:
        self._require_era(modern=True)
        for asked in map(self._node.journal.interaction, (await self._wait(self._own(params), 0)).pending):
            with suppress(KeyError, ValueError):
                await self._exchange.record(asked, types.ElicitResult.model_validate(params.input_responses[asked.id]))
        return {}

    async def cancel(self, params: TaskParams) -> Json:
        turn_id = self._own(params)
        if not self._exchange.modern and (status := self._node.result(turn_id).status) not in _OPEN:
            raise ReeveError("failed_precondition", f"Task {turn_id} is already {_STATUSES[status]}.")
        await self._caller.call("turn_interrupt", {"turn_id": turn_id})
        return {} if self._exchange.modern else self._task(await self._wait(turn_id, CANCEL_SECONDS))

    def _own(self, params: TaskParams) -> str:
        """Another principal's task looks like none."""
        if self._exchange.modern and not self.negotiated:
            needed: Json = {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"Declare the extension {EXTENSION}.", needed)
        if not self._node.journal.execute(f"{_OWN} AND id = ?", self._caller.principal.name, params.task_id):
            raise ReeveError("not_found", f"There is no task {shorten(params.task_id, 80)!r}.")
        return params.task_id

    def _require_era(self, *, modern: bool) -> None:
        if self._exchange.modern != modern:
            raise MCPError(types.METHOD_NOT_FOUND, "Method not found", self._exchange.context.method)

    def _revive(self, thread_id: str) -> None:
        """Its driver has died, or its answer was only recorded, and a client that polls never waits long enough."""
        if not self._node.store.locks.is_held(thread_id):
            self._caller.control.dispatcher.wake(thread_id)

    async def _wait(self, turn_id: str, seconds: float) -> TurnResult:
        return cast(TurnResult, await self._caller.call("turn_wait", {"turn_id": turn_id, "timeout_s": seconds}))

    def _task(self, turn: TurnResult) -> Json:
        created, updated = self._times(turn)
        task: Json = {
            "taskId": turn.turn_id,
            "status": _STATUSES[turn.status],
            "createdAt": created,
            "lastUpdatedAt": updated,
        }
        if turn.pending:
            task["statusMessage"] = waiting_for(self._node.journal.interaction(turn.pending[0]))
        elif turn.failure:
            task["statusMessage"] = turn.failure.message
        if not self._exchange.modern:
            return task | {"ttl": None, "pollInterval": POLL_MS}
        if turn.status == "failed":  # the extension keeps that word for errors of the protocol
            task["status"] = "completed"
        return task | {"ttlMs": None, "pollIntervalMs": POLL_MS}

    def _times(self, turn: TurnResult) -> tuple[str, str]:
        journal = self._node.journal
        records = journal.records(turn.thread_id, journal.turn(turn.turn_id).seq - 1)
        first = last = next(records)
        for last in records:
            if isinstance(last.event, TurnEnded) and last.event.turn_id == turn.turn_id:
                break
        return first.at, last.at


def _result(turn: TurnResult) -> Json:
    return results.of_operation(turn, failed=turn.status != "done")
