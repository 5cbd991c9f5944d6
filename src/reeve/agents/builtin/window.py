"""The history as it has to fit into one model's context."""

import msgspec

from reeve.agents.builtin.briefing import Briefing
from reeve.core.conversation import CallResult, Message, Prompt, Reply
from reeve.core.text import cut
from reeve.journal.state import ThreadState

CHARS_PER_TOKEN = 3.5  # logs and JSON take more tokens than prose
CROWDED = 0.75
_LEAST_ROOM = 1500


class Window:
    """Sizes are in characters. Each message is measured once, so a step costs the same however long the history is."""

    def __init__(self, thread: ThreadState, briefing: Briefing, context_tokens: int) -> None:
        self.briefing = briefing
        self._thread = thread
        self._fixed = len(msgspec.json.encode(briefing))
        self.room = max(_LEAST_ROOM, int(context_tokens * CHARS_PER_TOKEN) - self._fixed)
        self._first: Message | None = None
        self._messages: list[Message] = []
        self.sizes: list[int] = []

    def messages(self) -> list[Message]:
        """The history, in which no one message takes so much room that compaction could not keep it."""
        history = self._thread.history
        if history[0] is not self._first:
            self._first, self._messages, self.sizes = history[0], [], []
        for message in history[len(self._messages) :]:
            self._messages.append(fitted := self._fit(message))
            self.sizes.append(_size(fitted))
        return self._messages

    def is_crowded(self) -> bool:
        """By our own estimate, or by the provider's last count and what has been added since."""
        count = len(self.messages())
        tokens, counted = self._thread.measured
        by_provider = tokens * CHARS_PER_TOKEN - self._fixed + sum(self.sizes[counted:])
        return count > 1 and max(sum(self.sizes), by_provider) > self.room * CROWDED

    def shrink(self) -> None:
        """The provider found the history too long, so there is less room than it takes now."""
        self.room, self._first = max(_LEAST_ROOM, min(self.room, sum(self.sizes)) * 2 // 3), None

    def _fit(self, message: Message) -> Message:
        if isinstance(message, CallResult):
            limit = min(self.briefing.result_chars or self.room, self.room // 3)
            if len(message.text) > limit:
                return CallResult(message.call_id, cut(message.text, limit, " Ask for less."), message.failed)
        if isinstance(message, Prompt) and len(message.text) > self.room * 2 // 3:
            return Prompt(cut(message.text, self.room * 2 // 3))
        return message


def _size(message: Message) -> int:
    calls = len(msgspec.json.encode(message.calls)) if isinstance(message, Reply) else 0
    return len(message.text) + calls + 30
