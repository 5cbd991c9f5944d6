"""Showing a reply while it is being written."""

import re
from collections.abc import Callable

from reeve.core.conversation import Progress
from reeve.core.text import clean

_SENTENCES = re.compile(r".*(?:\n|[.!?] )", re.DOTALL)


class Preview:
    """The `Progress` of a model. Text goes out in whole sentences, since a secret can be told only in context."""

    def __init__(self, watcher: Progress, mask: Callable[[str], str]) -> None:
        self._watcher, self._mask = watcher, mask
        self._held: list[str] = []

    def text(self, delta: str) -> None:
        joint = (self._held[-1][-1:] if self._held else "") + delta
        self._held.append(delta)
        if _SENTENCES.match(joint) and (done := _SENTENCES.match(held := "".join(self._held))):
            self._held = [held[done.end() :]]
            self._watcher.text(self._mask(clean(done[0])))

    def notice(self, message: str) -> None:
        self.reset()
        self._watcher.notice(self._mask(clean(message)))

    def reset(self) -> None:
        self._held = []
