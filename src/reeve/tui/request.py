"""What every request on screen shares: nothing typed before it could be read may answer it."""

import math
import time
from collections.abc import Coroutine
from typing import Any

from textual.containers import VerticalGroup
from textual.widgets import Button, TextArea

from reeve.core.interactions import Interaction
from reeve.tui.session import Session

GRACE_SECONDS = 0.7


class Request(VerticalGroup):
    def __init__(self, asked: Interaction, session: Session) -> None:
        super().__init__()
        self.asked, self.session = asked, session
        self._live_from = math.inf

    @property
    def editor(self) -> TextArea:
        return self.screen.query_one(TextArea)

    def on_mount(self) -> None:
        self.call_after_refresh(self.restart_grace)
        if not self.editor.text:  # whoever is writing a prompt keeps the keyboard
            self.take_focus()

    def restart_grace(self) -> None:
        self._live_from = time.monotonic() + GRACE_SECONDS
        self.remove_class("live")
        self.set_timer(GRACE_SECONDS + 0.01, lambda: self.set_class(self.is_live(time.monotonic()), "live"))

    def is_live(self, moment: float) -> bool:
        """For a key, `moment` is when it was read, which under load is well before it is handled."""
        return moment >= self._live_from

    def take_focus(self) -> None:
        self.screen.set_focus(self)

    def settle(self, work: Coroutine[Any, Any, None]) -> None:
        """A failure leaves the request as it is, with whatever was typed."""

        async def attempt() -> None:
            with self.session.reporting():
                await work

        self.restart_grace()
        self.app.run_worker(attempt())


def button(key: str, label: str, name: str) -> Button:
    """For the mouse. The keyboard has the key that it shows."""
    made = Button(f"[b]{key}[/] {label}", name=name, compact=True, classes=name)
    made.can_focus, made.active_effect_duration = False, 0
    return made
