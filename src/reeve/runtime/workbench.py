"""All that the holder of a thread's lock needs in order to act for it, put together for one profile."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager
from functools import partial

from reeve.context.read_rulebook import ReadRulebook
from reeve.core.config import Profile
from reeve.core.errors import ReeveError
from reeve.core.events import EgressRefused
from reeve.gate.ask_user import AskUser
from reeve.gate.asking import Asking, OnAsk
from reeve.gate.gate import Gate
from reeve.gate.generate_secret import GenerateSecret
from reeve.gate.jobs import Jobs, StopJob
from reeve.gate.outcomes import Outcomes
from reeve.gate.planning import Planner
from reeve.gate.review import Reviewer
from reeve.hosts.sandbox import SandboxedHost, allows
from reeve.journal.log import ThreadLog
from reeve.runtime.orientation import rulebooks_of
from reeve.runtime.store import THREAD_VARIABLE, Store
from reeve.tools.builtin import host_tools
from reeve.tools.fetch_url import FetchUrl
from reeve.tools.read_output import ReadOutput
from reeve.tools.run_command import RunCommand
from reeve.tools.tool import Tool


class Workbench:
    def __init__(self, store: Store, log: ThreadLog, profile: Profile) -> None:
        self._store, self._log, self._profile = store, log, profile
        thread = log.state
        self.cwd, self.env = thread.started.cwd, store.environment(thread.environment)
        self.redaction = store.redaction(thread.id, self.cwd, self.env, privacy=profile.privacy, stage=log.stage)
        marked, self._confined = self.env | {THREAD_VARIABLE: thread.id}, profile.sandbox != "off"
        sandbox = SandboxedHost(profile, self.cwd, marked, store.home, self._note_refusal) if self._confined else None
        self.hosts = store.hosts(self.cwd, marked, sandbox)
        self._outcomes = Outcomes(log, store.vault, self.redaction)
        self.jobs = Jobs(thread, RunCommand(self.hosts), self._outcomes, self.redaction)

    def gate(self, user: str, on_ask: OnAsk, more_tools: Iterable[Tool]) -> Gate:
        store, log, redaction = self._store, self._log, self.redaction
        asking, rulebooks = Asking(log, on_ask), rulebooks_of(store, self._profile)
        tools = [
            *host_tools(self.hosts),
            ReadOutput(self.jobs.output),
            StopJob(self.jobs),
            AskUser(asking, redaction),
            GenerateSecret(redaction),
            ReadRulebook(rulebooks),
            FetchUrl(
                self.env, redaction.mask, partial(allows, self._profile.sandbox_network) if self._confined else None
            ),
            *more_tools,
        ]
        situation = store.situation(self.cwd, self.env, self._profile, user, redaction)
        reviewer = Reviewer(tools, store.warden, situation, redaction, log, store.keys.digest, rulebooks, self.hosts)
        return Gate(log, Planner(reviewer, self.hosts), asking, redaction, self._outcomes)

    async def aclose(self) -> None:
        await self.hosts.close()

    def _note_refusal(self, call_id: str, host: str, port: int) -> None:
        self._log.stage(EgressRefused(call_id, self.redaction.mask(host), port))


@asynccontextmanager
async def idle_thread(store: Store, thread_id: str) -> AsyncIterator[tuple[ThreadLog, Workbench]]:
    """Take a thread that nobody is driving, for a person's work on it. No sandbox stands in that person's way."""
    with store.locks.attempt(thread_id) as held:
        if not held:
            raise ReeveError(
                "failed_precondition", f"The agent is at work in {thread_id}. Wait, or use `reeve threads stop`."
            )
        log = await ThreadLog.take(store.journal, thread_id, lambda _: None)
        async with aclosing(Workbench(store, log, Profile(privacy=log.state.is_private))) as bench:
            yield log, bench
