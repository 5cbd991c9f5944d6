"""Driving a thread's current turn until it ends or parks. The caller holds the thread's lock."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress

from reeve.agents.turn import Agent, Turn
from reeve.core.clock import seconds
from reeve.core.errors import JournalError, ReeveError
from reeve.core.events import Failure, InterruptRequested, TurnEnded, TurnStarted
from reeve.core.tasks import race
from reeve.gate.asking import OnAsk, Parked
from reeve.gate.gate import Gate, Interrupted
from reeve.journal.log import ThreadLog
from reeve.journal.state import TurnState
from reeve.runtime.orientation import turn_context
from reeve.runtime.store import Store
from reeve.runtime.watching import Watcher
from reeve.runtime.workbench import Workbench
from reeve.tools.tool import Tool


async def drive(
    store: Store,
    log: ThreadLog,
    agent: Agent,
    on_ask: OnAsk,
    watcher: Watcher,
    more_tools: Callable[[TurnState], Iterable[Tool]],
) -> None:
    if turn := log.state.current:
        async with aclosing(Workbench(store, log, turn.queued.profile)) as bench:
            gate = bench.gate(turn.queued.by, on_ask, more_tools(turn))
            with suppress(Parked):
                await _Driver(store, log, turn, bench, gate, agent, watcher).drive()


class _Driver:
    def __init__(
        self,
        store: Store,
        log: ThreadLog,
        turn: TurnState,
        bench: Workbench,
        gate: Gate,
        agent: Agent,
        watcher: Watcher,
    ) -> None:
        self._store, self._log, self._turn, self._bench, self._gate = store, log, turn, bench, gate
        self._agent, self._watcher, self._redaction = agent, watcher, bench.redaction

    async def drive(self) -> None:
        """Each pass acts on the turn as the journal shows it, and an interrupt from any process starts a new pass."""
        while not self._turn.ended:
            seen = self._turn.interrupt
            await race(self._wind_up(seen) if seen else self._work(), self._next_interrupt(seen))

    async def _next_interrupt(self, seen: InterruptRequested | None) -> None:
        await self._log.until(lambda: self._turn.interrupt is not seen)

    async def _work(self) -> None:
        limit = self._turn.queued.profile.timeout
        deadline = asyncio.timeout(seconds(limit) if limit else None)
        try:
            async with deadline:
                await self._advance()
        except Interrupted:
            pass
        except (Parked, JournalError):
            raise
        except ReeveError as error:
            await self._fail(Failure(error.kind, error.message))
        except Exception as error:
            if deadline.expired():
                await self._fail(
                    Failure("deadline_exceeded", f"The turn reached its time limit of {limit} (--timeout).")
                )
            elif os.environ.get("REEVE_DEBUG"):
                raise
            else:
                await self._fail(Failure("internal", f"Reeve has a bug: {error!r}. REEVE_DEBUG=1 shows where."))

    async def _advance(self) -> None:
        if not self._turn.started:
            context = await self._context()
            if not self._turn.interrupt:  # one that came meanwhile may have ended the turn
                await self._log.commit_if_current(TurnStarted(self._turn.id, context))
            return
        turn = Turn(self._turn, self._log, self._gate, self._redaction, self._watcher)
        await turn.call(*self._log.state.open_calls)
        while not self._turn.ended:  # steering that arrives with the answer keeps the turn going
            await self._agent.run(turn)
            await self._bench.jobs.collect()
            await self._log.commit_if_current(TurnEnded(turn.id, "done", turn.answer or ""))

    async def _wind_up(self, interrupt: InterruptRequested) -> None:
        why = "The user sent a new prompt instead." if interrupt.superseded else "The turn was interrupted."
        await self._gate.close(why, stop=not interrupt.superseded)
        await self._bench.jobs.collect(() if interrupt.superseded else (self._turn.id,))
        if not self._turn.ended:
            await self._log.commit(TurnEnded(self._turn.id, "interrupted"))

    async def _fail(self, failure: Failure) -> None:
        failure = Failure(failure.kind, self._redaction.mask(failure.message))
        await self._gate.close(failure.message, stop=True)
        await self._bench.jobs.collect()
        if not self._turn.ended:
            await self._log.commit(TurnEnded(self._turn.id, "failed", error=failure))

    async def _context(self) -> str:
        bench, profile = self._bench, self._turn.queued.profile
        return await turn_context(self._store, self._log.state, bench.cwd, bench.env, profile, bench.redaction)
