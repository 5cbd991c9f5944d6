"""Making the events of a stream."""

from typing import Any

from protobuf import Oneof
from protobuf.wkt import Timestamp

from reeve.agents.plugin.wire import pb

Details = (
    pb.TextEvent
    | pb.CommandEvent
    | pb.ToolCallEvent
    | pb.ApprovalRequiredEvent
    | pb.StatusEvent
    | pb.ErrorEvent
    | pb.DoneEvent
)
_PIECE_CHARS = 1 << 18  # well within a message, however they encode
_MOST_TOKENS = 2**31 - 1
_FIELDS: dict[type[Details], tuple[Any, pb.ExecutionPhase]] = {
    pb.TextEvent: ("text", pb.ExecutionPhase.EXECUTING),
    pb.CommandEvent: ("command", pb.ExecutionPhase.EXECUTING),
    pb.ToolCallEvent: ("tool_call", pb.ExecutionPhase.EXECUTING),
    pb.ApprovalRequiredEvent: ("approval_required", pb.ExecutionPhase.WAITING_APPROVAL),
    pb.StatusEvent: ("status", pb.ExecutionPhase.EXECUTING),
    pb.ErrorEvent: ("error", pb.ExecutionPhase.FAILED),
    pb.DoneEvent: ("done", pb.ExecutionPhase.COMPLETED),
}
_ENDINGS = {pb.DoneReason.ERROR: pb.ExecutionPhase.FAILED, pb.DoneReason.CANCELLED: pb.ExecutionPhase.CANCELLED}


def event(session_id: str, details: Details) -> pb.ExecuteEvent:
    field, phase = _FIELDS[type(details)]
    if isinstance(details, pb.DoneEvent):
        details.session_id, phase = session_id, _ENDINGS.get(details.reason, phase)
    chosen: Any = Oneof(field, details)
    return pb.ExecuteEvent(session_id=session_id, timestamp=Timestamp.now(), phase=phase, details=chosen)


def encodable(text: str) -> str:
    """Protobuf refuses the lone surrogates that a file's name or a command's output may bring."""
    return text.encode(errors="replace").decode()


def texts(text: str) -> list[pb.TextEvent]:
    return [pb.TextEvent(text=text[start : start + _PIECE_CHARS]) for start in range(0, len(text), _PIECE_CHARS)]


def status(word: str, details: str = "") -> pb.StatusEvent:
    return pb.StatusEvent(status=word, details=details, progress_percent=-1)


def done(reason: pb.DoneReason, input_tokens: int, output_tokens: int) -> pb.DoneEvent:
    taken, given, total = (min(it, _MOST_TOKENS) for it in (input_tokens, output_tokens, input_tokens + output_tokens))
    return pb.DoneEvent(
        reason=reason, usage=pb.TokenUsage(prompt_tokens=taken, completion_tokens=given, total_tokens=total)
    )
