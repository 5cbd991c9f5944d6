"""Driving a thread's current turn until it ends or parks. The caller holds the thread's lock."""

import asyncio
import os
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import partial

from reeve.agents.turn import Agent, Turn
from reeve.context.read_rulebook import ReadRulebook
from reeve.core.clock import seconds
from reeve.core.errors import JournalError, ReeveError
from reeve.core.events import EgressRefused, Failure, InterruptRequested, Record, TurnEnded, TurnStarted
from reeve.core.tasks import race
from reeve.gate.ask_user import AskUser
from reeve.gate.asking import Asking, OnAsk, Parked
from reeve.gate.gate import Gate, Interrupted
from reeve.gate.generate_secret import GenerateSecret
from reeve.gate.outcomes import Outcomes
from reeve.gate.review import Reviewer
from reeve.hosts.sandbox import SandboxedHost, allows
from reeve.journal.log import ThreadLog
from reeve.journal.state import TurnState
from reeve.runtime.orientation import rulebooks_of, turn_context
from reeve.runtime.store import THREAD_VARIABLE, Store
from reeve.runtime.watching import Watcher
from reeve.tools.builtin import host_tools
from reeve.tools.fetch_url import FetchUrl
from reeve.tools.read_output import ReadOutput


async def drive(
    store: Store, agent: Agent, thread_id: str, on_ask: OnAsk, watcher: Watcher, on_record: Callable[[Record], None]
) -> None:
    log = await ThreadLog.take(store.journal, thread_id, on_record)
    if turn := log.state.current:
        async with aclosing(_Driver(store, agent, log, turn, on_ask, watcher)) as driver:
            with suppress(Parked):
                await driver.drive()


class _Driver:
    def __init__(
        self, store: Store, agent: Agent, log: ThreadLog, turn: TurnState, on_ask: OnAsk, watcher: Watcher
    ) -> None:
        self._store, self._agent, self._log, self._turn = store, agent, log, turn
        thread, profile = log.state, turn.queued.profile
        cwd, env = thread.started.cwd, store.environment(thread.environment)
        self._redaction = store.redaction(thread.id, cwd, env, privacy=profile.privacy, stage=log.stage)
        self._watcher = watcher
        marked, confined = env | {THREAD_VARIABLE: thread.id}, profile.sandbox != "off"
        sandbox = SandboxedHost(profile, cwd, marked, store.home, self._note_refusal) if confined else None
        self._hosts = store.hosts(cwd, marked, sandbox)
        situation = store.situation(cwd, env, profile, turn.queued.by, self._redaction)
        asking = Asking(log, on_ask)
        rulebooks = rulebooks_of(store, profile)
        tools = [
            *host_tools(self._hosts),
            ReadOutput(self._output),
            AskUser(asking, self._redaction),
            GenerateSecret(self._redaction),
            ReadRulebook(rulebooks),
            FetchUrl(env, self._redaction.mask, partial(allows, profile.sandbox_network) if confined else None),
        ]
        reviewer = Reviewer(tools, store.warden, situation, self._redaction, log, store.keys.digest, rulebooks)
        self._gate = Gate(log, reviewer, asking, self._redaction, Outcomes(log, store.vault, self._redaction))

    async def aclose(self) -> None:
        await self._hosts.close()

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
            await self._log.commit_if_current(TurnEnded(turn.id, "done", turn.answer or ""))

    async def _wind_up(self, interrupt: InterruptRequested) -> None:
        why = "The user sent a new prompt instead." if interrupt.superseded else "The turn was interrupted."
        await self._gate.close(why, stop=not interrupt.superseded)
        if not self._turn.ended:
            await self._log.commit(TurnEnded(self._turn.id, "interrupted"))

    async def _fail(self, failure: Failure) -> None:
        failure = Failure(failure.kind, self._redaction.mask(failure.message))
        await self._gate.close(failure.message, stop=True)
        if not self._turn.ended:
            await self._log.commit(TurnEnded(self._turn.id, "failed", error=failure))

    async def _context(self) -> str:
        thread, profile = self._log.state, self._turn.queued.profile
        env = self._store.environment(thread.environment)
        return await turn_context(self._store, thread, thread.started.cwd, env, profile, self._redaction)

    def _note_refusal(self, call_id: str, host: str, port: int) -> None:
        self._log.stage(EgressRefused(call_id, self._redaction.mask(host), port))

    def _output(self, output_id: str) -> str:
        if blob := self._log.state.outputs.get(output_id):
            return self._store.vault.get(blob).decode()
        raise ReeveError(
            "not_found", f"Nothing was cut under the id {output_id!r}. Use the id from the note in the result."
        )
