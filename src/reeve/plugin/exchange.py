"""What a plugin's function is handed. Where it has a name of `Exchange`, it means the same."""

import asyncio
import itertools
from collections.abc import Callable

import msgspec

from reeve.agents.plugin.wire import HOST_TOOL_PREFIX, HostCall, kind_of, pb, request_for
from reeve.control.inbox import Interactions
from reeve.core.errors import ReeveError
from reeve.core.text import cut
from reeve.gate.permits import Intent, Outcome
from reeve.plugin.events import Details, encodable, texts

_REPORT_CHARS = 100_000


class Line:
    """The plugin's end of one stream: the events to send, and the requests that await an `Approve`."""

    def __init__(self) -> None:
        self.events = asyncio.Queue[Details]()
        self.input_tokens = self.output_tokens = 0
        self._waiting: dict[str, asyncio.Future[Outcome]] = {}
        self._numbers = itertools.count(1)

    async def ask(self, request: Callable[[str], Details]) -> Outcome:
        name = f"op{next(self._numbers)}"
        self._waiting[name] = asyncio.get_running_loop().create_future()
        try:
            self.events.put_nowait(request(name))
            return await self._waiting[name]
        finally:
            del self._waiting[name]

    def answer(self, name: str, outcome: Outcome) -> bool:
        if (waiting := self._waiting.get(name)) and not waiting.done():
            waiting.set_result(outcome)
            return True
        return False


class PluginExchange:
    """The function is stopped by cancelling its task: on an interrupt, and when the turn parks."""

    def __init__(self, line: Line, request: pb.ExecuteRequest, session_id: str, resumed: bool, host_token: str) -> None:
        self._line, self._host_token = line, host_token
        self.prompt, self.context, self.cwd = request.prompt, request.system, request.work_dir or "."
        self.model = request.model or None
        self.session_id, self.resumed = session_id, resumed
        self.interactions = Interactions(self._operate)

    def say(self, text: str) -> None:
        """Part of a reply. What is said after the last `permit` is the turn's answer."""
        for piece in texts(encodable(text)):
            self._line.events.put_nowait(piece)

    def spend(self, input_tokens: int, output_tokens: int) -> None:
        self._line.input_tokens += input_tokens
        self._line.output_tokens += output_tokens

    async def permit(self, intent: Intent) -> Outcome:
        """Ask before acting. The host decides, and if the outcome is `ok` the plugin executes."""
        return await self._line.ask(lambda name: request_for(name, intent))

    async def report(self, title: str, output: str = "", *, failed: bool = False) -> None:
        """Put on record something that the plugin did."""
        title, output = (encodable(cut(text, _REPORT_CHARS)) for text in (title, output))
        status = pb.CommandStatus.FAILED if failed else pb.CommandStatus.COMPLETED
        self._line.events.put_nowait(pb.CommandEvent(command=title, status=status, stdout=output))

    async def _operate(self, operation: str, /, **arguments: object) -> object:
        if not self._host_token:
            raise ReeveError("unsupported", "This host does not let plugins use its inbox.")
        body = msgspec.json.encode(HostCall(self._host_token, arguments)).decode()
        outcome = await self._line.ask(
            lambda name: pb.ToolCallEvent(tool_id=name, tool_name=HOST_TOOL_PREFIX + operation, arguments_json=body)
        )
        answer = msgspec.json.decode(outcome.text)
        if not outcome.ok:
            raise ReeveError(kind_of(answer["kind"]), answer["message"])
        return answer
