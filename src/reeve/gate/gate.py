"""The one path of a call, whichever agent made it and whether it is new or left over from a crash.

    validate -> judge -> ask -> record intent -> restore secrets -> execute -> redact -> record outcome

Every call ends with exactly one stored outcome, unless the turn parks or the process dies. Then the journal says how
far it got, and the next driver sends it down this same path.
"""

from collections.abc import Sequence

from msgspec import structs

from reeve.core.conversation import Call
from reeve.core.errors import JournalError, ReeveError
from reeve.core.events import CallJudged, CallStarted
from reeve.core.interactions import Interaction
from reeve.core.tasks import together
from reeve.gate.ask_user import AskUser
from reeve.gate.asking import Asking, is_refused, refusal
from reeve.gate.outcomes import Outcomes
from reeve.gate.permission import permission_request
from reeve.gate.redaction import Redaction
from reeve.gate.review import Review, Reviewer
from reeve.journal.log import ThreadLog
from reeve.tools.tool import Result

CONCURRENT_READS = 8


class Interrupted(Exception):
    """Someone asked for the turn to end, so nothing more may start."""


class _Denied(Exception):
    pass


class Gate:
    def __init__(
        self, log: ThreadLog, reviewer: Reviewer, asking: Asking, redaction: Redaction, outcomes: Outcomes
    ) -> None:
        self.tools = reviewer.specs
        self._log, self._reviewer, self._asking = log, reviewer, asking
        self._redaction, self._outcomes = redaction, outcomes

    async def settle(self, calls: Sequence[Call]) -> None:
        """Give each call its outcome, or raise `Parked`. Neighbouring reads run together, and all else in order."""
        while calls:
            reads = 0
            while (
                len(calls) > 1 and reads < min(len(calls), CONCURRENT_READS) and await self._is_free_read(calls[reads])
            ):
                reads += 1
            await together(*map(self._pass, calls[: reads or 1]))
            calls = calls[reads or 1 :]

    async def close(self, why: str, *, stop: bool) -> None:
        """Start nothing more: cancel what is pending, and record what became of whatever had started."""
        await self._log.commit()  # a cancelled step's last write lands first
        for call in self._log.state.open_calls:
            if asked := self._asking.latest(call.id):
                await self._asking.withdraw(asked.id, why)
            if result := await self._recover(call, stop=stop):
                await self._outcomes.record(call.id, result)
            else:
                await self._outcomes.record_unrun(call.id, "cancelled", f"Not run. {why}")

    async def _pass(self, call: Call) -> None:
        try:
            result = await self._recover(call, stop=False) or await self._execute(*await self._permit(call))
        except _Denied as denial:
            await self._outcomes.record_unrun(call.id, "denied", f"Denied: {denial}")
        except JournalError:
            raise
        except ReeveError as error:
            if asked := self._asking.latest(call.id):
                await self._asking.withdraw(asked.id)
            await self._outcomes.record_unrun(call.id, "failed", f"Error: {error.message}")
        else:
            await self._outcomes.record(call.id, result)

    async def _permit(self, call: Call) -> tuple[Review, str | None]:
        """Judge and ask until the call, as it is now, may run. Also gives the approval that it rests on, if any."""
        while True:
            asked = self._asking.latest(call.id)
            if asked and is_refused(asked):
                raise _Denied(refusal(asked))
            review = await self._review(call, asked)
            decision = review.verdict.decision
            fits = decision == "ask" and asked is not None and asked.digest == review.digest
            if asked and asked.status == "pending":
                await (self._asking.outcome(asked.id) if fits else self._asking.withdraw(asked.id))
            elif decision == "deny":
                raise _Denied(review.verdict.reason)
            elif decision == "allow" or (fits and asked and asked.status == "approved"):
                return review, asked.id if asked and asked.status == "approved" else None
            else:
                request = permission_request(review, self._redaction.mask, again=asked is not None)
                await self._asking.outcome((await self._asking.open(call.id, **request)).id)

    async def _review(self, call: Call, asked: Interaction | None) -> Review:
        review, mask = await self._reviewer.review(call), self._redaction.mask
        verdict = structs.replace(review.verdict, reason=mask(review.verdict.reason), part=mask(review.verdict.part))
        judged = CallJudged(call.id, call.tool, mask(review.action.title), tuple(map(mask, review.hosts)), verdict)
        if not asked or judged != self._log.state.calls[call.id].judged:
            self._log.stage(judged)
        return review

    async def _execute(self, review: Review, approval: str | None) -> Result:
        call, tool = review.call, review.tool
        arguments = self._redaction.for_running(review.arguments, tool.takes_secrets, review.secrets)
        witness = await tool.witness(arguments, call.id)
        await self._log.commit(CallStarted(call.id, review.digest, approval, witness))
        if self._log.state.turns[self._log.state.calls[call.id].turn_id].interrupt:
            raise Interrupted
        return await tool.run(arguments, self._outcomes.job(call.id))

    async def _recover(self, call: Call, *, stop: bool) -> Result | None:
        """The outcome of an earlier attempt. None if the call has certainly had no effect."""
        state = self._log.state.calls.get(call.id)
        if not (state and state.started):
            return None
        try:
            tool = self._reviewer.tools[call.tool]
            return await tool.recover(
                self._redaction.for_judging(call.arguments, {})[0], self._outcomes.job(call.id), stop=stop
            )
        except JournalError:
            raise
        except ReeveError as error:
            return Result(
                status="unknown", summary=f"The outcome is unknown: {error.message} Look before you repeat it."
            )

    async def _is_free_read(self, call: Call) -> bool:
        try:
            verdict = (await self._reviewer.review(call)).verdict
        except ReeveError:
            return False
        return verdict.effect == "read" and verdict.decision == "allow" and call.tool != AskUser.spec.name
