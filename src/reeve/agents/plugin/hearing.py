"""Following one stream of a plugin's events, and answering what it asks."""

import asyncio
import hmac
import secrets
from collections.abc import Sequence
from contextlib import aclosing, suppress

import msgspec

from reeve.agents.exchange import Adapter, Exchange
from reeve.agents.plugin.link import Link, LinkError
from reeve.agents.plugin.wire import HOST_TOKEN_HEADER, HOST_TOOL_PREFIX, HostCall, intent_of, kind_of, pb
from reeve.core.errors import ErrorKind, JournalError, ReeveError
from reeve.core.launch import Failure
from reeve.core.text import shorten, visible

MAX_EVENTS = 200_000
MAX_WAITING_REQUESTS = 64
MAX_NOTES = 20
_MAX_ID_CHARS = 256
# Its own timer ran out first, or it takes answers only from its own side.
_SETTLED_ELSEWHERE = ("not_found", "failed_precondition", "permission_denied")
_FINISHED = (pb.CommandStatus.COMPLETED, pb.CommandStatus.FAILED, pb.CommandStatus.CANCELLED)
_BAD_ENDINGS: dict[pb.DoneReason, tuple[ErrorKind, str]] = {
    pb.DoneReason.ERROR: ("unavailable", "The plugin failed"),
    pb.DoneReason.CANCELLED: ("canceled", "The plugin's work was cancelled"),
    pb.DoneReason.TIMEOUT: ("deadline_exceeded", "The plugin ran out of time"),
}


class Hearing:
    """The stream is read while a request waits for a person, so that the plugin's death is noticed at once."""

    def __init__(self, exchange: Exchange, link: Link, grants: Sequence[str], idle_s: float) -> None:
        self._exchange, self._link, self._grants, self._idle_s = exchange, link, grants, idle_s
        self._adapter, self._token = Adapter(exchange), secrets.token_hex(24)
        self._requests = asyncio.Queue[pb.ApprovalRequiredEvent](MAX_WAITING_REQUESTS)
        self._session, self._unanswered, self._notes = "", 0, 0
        self._has_spoken, self._last_error = False, ""
        self._silence = asyncio.timeout(None)
        self.events = 0

    async def follow(self, request: pb.ExecuteRequest | pb.ResumeRequest) -> None:
        self._session = request.session_id if isinstance(request, pb.ResumeRequest) else ""
        reading, answering = asyncio.create_task(self._read(request)), asyncio.create_task(self._answer())
        try:
            await asyncio.wait((reading, answering), return_when=asyncio.FIRST_COMPLETED)
            (answering if answering.done() else reading).result()
        except BaseException:
            answering.cancel()
            await self._cancel()  # while the stream is still open, so that the plugin can end it in good order
            raise
        finally:
            reading.cancel()
            answering.cancel()
            await asyncio.gather(reading, answering, return_exceptions=True)

    async def _cancel(self) -> None:
        if self._session:
            with suppress(LinkError):
                await self._link.cancel(pb.CancelRequest(session_id=self._session, reason="The host has stopped."))

    async def _read(self, request: pb.ExecuteRequest | pb.ResumeRequest) -> None:
        headers = {HOST_TOKEN_HEADER: self._token} if self._adapter.premises.operate else {}
        try:
            async with self._silence, aclosing(self._link.events(request, headers)) as events:
                self._expect_more()
                async for event in events:
                    if await self._hear(event):
                        return
                    self._expect_more()
        except TimeoutError:
            message = f"The plugin has sent nothing for {self._idle_s:g} s. If it needs longer, raise `idle_timeout`."
            raise ReeveError("deadline_exceeded", message) from None
        raise ReeveError("unavailable", "The plugin ended its stream with no `done` event, so its work is unfinished.")

    def _expect_more(self) -> None:
        """A plugin that waits for an answer may be silent for as long as that takes."""
        with suppress(RuntimeError):  # the stream has already ended
            self._silence.reschedule(None if self._unanswered else asyncio.get_running_loop().time() + self._idle_s)

    async def _hear(self, event: pb.ExecuteEvent) -> bool:
        """True: it was the last."""
        self.events += 1
        if self.events > MAX_EVENTS:
            raise ReeveError("resource_exhausted", f"The plugin has sent over {MAX_EVENTS:,} events in one turn.")
        await self._keep(event.session_id)
        match details := event.details.value if event.details else None:
            case pb.TextEvent(is_thinking=False):
                self._has_spoken |= bool(details.text)
                self._exchange.say(details.text)
            case pb.ApprovalRequiredEvent():
                self._enqueue(details)
            case pb.ToolCallEvent(completed=False) if details.tool_name.startswith(HOST_TOOL_PREFIX):
                await self._operate(details)
            case pb.CommandEvent() | pb.FileEvent() | pb.ToolCallEvent():
                await self._report(details)
            case pb.ErrorEvent():
                self._last_error = details.message
                if details.is_fatal:
                    raise _failure(kind_of(details.code), "The plugin failed", details.message)
                await self._note(f"The plugin reports an error: {details.message}")
            case pb.DoneEvent():
                await self._finish(details)
                return True
        return False

    async def _keep(self, session_id: str) -> None:
        """The first one that it names."""
        if len(session_id) > _MAX_ID_CHARS:
            raise ReeveError("unavailable", f"The plugin sent a session id of over {_MAX_ID_CHARS} characters.")
        if session_id and (not self._session or self.events == 1):
            self._session = session_id
            await self._exchange.keep_session(session_id)

    def _enqueue(self, request: pb.ApprovalRequiredEvent) -> None:
        if self._requests.full():
            raise ReeveError("resource_exhausted", f"The plugin has made over {MAX_WAITING_REQUESTS} requests at once.")
        self._unanswered += 1
        self._requests.put_nowait(request)

    async def _answer(self) -> None:
        while True:
            request = await self._requests.get()
            self._has_spoken = False
            outcome = await self._exchange.permit(intent_of(request))
            await self._reply(request.operation_id, outcome.ok, "" if outcome.ok else outcome.text)
            self._unanswered -= 1
            self._expect_more()

    async def _reply(self, operation_id: str, approved: bool, feedback: str) -> None:
        answer = pb.ApproveRequest(
            session_id=self._session, operation_id=operation_id, approved=approved, feedback=feedback
        )
        try:
            response = await self._link.approve(answer)
        except LinkError as error:
            if error.kind not in _SETTLED_ELSEWHERE:
                raise
            response = pb.ApproveResponse(message=error.said)
        if not response.accepted:
            await self._note(f"The plugin did not take the answer to its request. {response.message}")

    async def _operate(self, call: pb.ToolCallEvent) -> None:
        try:
            ok, answer = True, await self._operation(call.tool_name.removeprefix(HOST_TOOL_PREFIX), call.arguments_json)
        except JournalError:
            raise
        except ReeveError as error:
            ok, answer = False, Failure.of(error)
        await self._reply(call.tool_id, ok, msgspec.json.encode(answer).decode())

    async def _operation(self, name: str, body: str) -> object:
        if not (operate := self._adapter.premises.operate):
            raise ReeveError("unsupported", "This host offers plugins no operations.")
        try:
            call = msgspec.json.decode(body, type=HostCall)
        except (ValueError, RecursionError):
            raise ReeveError("invalid_argument", "Send a JSON object with `token` and `arguments`.") from None
        if not hmac.compare_digest(call.token.encode(), self._token.encode()):
            raise ReeveError("unauthenticated", "The token is not the one that came with this stream.")
        return await operate(self._adapter.profile.agent, self._grants, name, call.arguments)

    async def _report(self, act: pb.CommandEvent | pb.FileEvent | pb.ToolCallEvent) -> None:
        report = self._exchange.report
        if isinstance(act, pb.CommandEvent) and act.status in _FINISHED:
            failed = act.status != pb.CommandStatus.COMPLETED or act.exit_code != 0
            await report(act.command, "\n".join(filter(None, (act.stdout, act.stderr))), failed=failed)
        elif isinstance(act, pb.FileEvent) and act.status in (pb.FileStatus.COMPLETED, pb.FileStatus.FAILED):
            verb = next((it.name.lower() for it in pb.FileAction if it and it == act.action), "use")
            await report(f"{verb} {act.path}", act.content_preview, failed=act.status == pb.FileStatus.FAILED)
        elif isinstance(act, pb.ToolCallEvent) and act.completed:
            await report(f"{act.tool_name} {act.arguments_json}".strip(), act.result_json)

    async def _finish(self, done: pb.DoneEvent) -> None:
        await self._keep(done.session_id)
        if done.usage:
            self._exchange.spend(max(0, done.usage.prompt_tokens), max(0, done.usage.completion_tokens))
        if done.reason in _BAD_ENDINGS:
            raise _failure(*_BAD_ENDINGS[done.reason], done.summary or self._last_error)
        if not self._has_spoken:
            self._exchange.say(done.summary)

    async def _note(self, text: str) -> None:
        self._notes += 1
        if self._notes <= MAX_NOTES:
            await self._exchange.log(text)


def _failure(kind: ErrorKind, what: str, said: str) -> ReeveError:
    return ReeveError(kind, f"{what}: {shorten(visible(said), 1000).rstrip('.') or 'it gives no reason'}.")
