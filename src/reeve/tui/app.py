"""The screen: it shows each snapshot, and turns keys into the session's operations."""

import os
import re
import sys
from typing import ClassVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalGroup

from reeve.core.errors import ReeveError
from reeve.core.text import clean
from reeve.core.tomlfile import nearest
from reeve.tui import bars, clipboard, themes
from reeve.tui.approval import Approval
from reeve.tui.commands import COMMANDS
from reeve.tui.composer import Composer
from reeve.tui.dialogs import Dialog
from reeve.tui.link import Link, Start
from reeve.tui.questions import Questions
from reeve.tui.request import Request
from reeve.tui.session import Session
from reeve.tui.state import Noted
from reeve.tui.transcript import Transcript

FRAME_SECONDS, SPIN_SECONDS, INBOX_SECONDS = 1 / 30, 0.25, 15
_PANELS: dict[str, type[Request]] = {"permission": Approval, "clarification": Questions}
_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL | re.IGNORECASE)


class ReeveApp(App[None], inherit_bindings=False):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours looks and works like the other lists
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt"),
        Binding("ctrl+c", "back_out"),
        Binding("ctrl+o", "unfold"),
        Binding("pageup", "scroll('pageup')"),
        Binding("pagedown", "scroll('pagedown')"),
        *(Binding(it.key, f"command('{name}')") for name, it in COMMANDS.items() if it.key),
    ]

    def __init__(self, link: Link, start: Start) -> None:
        super().__init__()
        for dark in (True, False):
            self.register_theme(themes.theme(dark=dark))
        self.ansi_theme_dark = themes.terminal_theme(dark=True)
        self.ansi_theme_light = themes.terminal_theme(dark=False)
        self.theme, self.animation_level = themes.preferred(os.environ), "none"
        self.session = session = Session(link, start, self._plan_frame)
        self.wanted_request = ""  # the one to show, of several
        self._transcript, self._slot = Transcript(), VerticalGroup(id="slot")
        commands = [(name, command.meaning) for name, command in COMMANDS.items()]
        self.composer = Composer(commands, session.files, lambda: session.state.said("prompt", "steer"))
        self._heading = bars.Bar(lambda width: bars.heading(session.state, link.address, width), "heading")
        self._activity = bars.Bar(lambda width: bars.activity(session.state, width), "activity")
        self._status = bars.Bar(lambda width: bars.status(session.state, width), "status")
        self.request: Request | None = None
        self._frame_planned = self._attended = False

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._transcript, self._activity, self._slot, self.composer, self._status)

    def on_mount(self) -> None:
        self.screen.set_focus(self.composer.editor)
        self.run_worker(self._run_session())
        self.set_interval(SPIN_SECONDS, lambda: self.session.state.turns and self._activity.refresh())
        self.set_interval(INBOX_SECONDS, self._look_at_inbox)

    async def on_event(self, event: events.Event) -> None:
        self._attended |= isinstance(event, events.InputEvent | events.AppFocus)
        await super().on_event(event)

    async def ask(self, dialog: Dialog) -> str:
        """Empty if the person backed out."""
        answer = await self.push_screen_wait(dialog)
        if self.request:  # it may have come while it could not be seen
            self.request.restart_grace()
        return answer or ""

    def copy_to_clipboard(self, text: str) -> None:
        text = clean(text)  # or pasting it into a terminal could set off an escape sequence
        super().copy_to_clipboard(text)
        self.run_worker(clipboard.copy(text))
        self.notify("Copied", timeout=1.5)

    def on_text_selected(self) -> None:
        if text := self.screen.get_selected_text():
            self.copy_to_clipboard(text)

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        self._transcript.follow()
        if self.request and not sent.text.startswith("/"):
            self.request.restart_grace()
            self.request.take_focus()
        self.run_worker(self._send(sent.text, sent.queue))

    def action_command(self, name: str) -> None:
        if not isinstance(self.screen, Dialog):
            self.run_worker(self._send(f"/{name}", keep=False))

    def action_interrupt(self) -> None:
        async def interrupt() -> None:
            with self.session.reporting():
                await self.session.interrupt()

        self.run_worker(interrupt())

    def action_back_out(self) -> None:
        state = self.session.state
        if self.composer.editor.text:
            self.composer.editor.clear()
        elif state.turns and not (state.stopping or state.offline):
            self.action_interrupt()
        else:
            self.action_command("quit")

    def action_unfold(self) -> None:
        self._transcript.unfold_all()

    def action_scroll(self, key: str) -> None:
        self._transcript.scroll_for(key)

    def _fatal_error(self) -> None:
        """Textual would print each local variable, and one may hold a token or a prompt."""
        if os.environ.get("REEVE_DEBUG"):
            super()._fatal_error()
        else:
            self.panic(f"The UI has a bug: {type(sys.exception()).__name__}. REEVE_DEBUG=1 shows where.")

    async def _run_session(self) -> None:
        await self.session.run()
        self.exit()

    async def _send(self, text: str, queue: bool = False, *, keep: bool = True) -> None:
        """What could not be sent goes back into the composer."""
        try:
            if not (found := _COMMAND.fullmatch(text)):
                await self.session.send(text, queue=queue)
            elif command := COMMANDS.get(name := found[1].lower()):
                keep = name == "queue"
                await command.run(self, found[2] or "")
            else:
                raise ReeveError("not_found", f"There is no command /{name}. {nearest(name, COMMANDS)}")
        except ReeveError as error:
            outlook = self.session.state.outlook
            on_screen = outlook and outlook.problem == error.message and not self.session.state.thread.id
            self.session.apply(Noted("Not sent. Finish the set-up first." if on_screen else error.message, "error"))
            if keep and not self.composer.editor.text:
                self.composer.put(text)

    def _look_at_inbox(self) -> None:
        """Each look is audited, so a UI that nobody attends does not keep looking."""
        if self._attended:
            self._attended = False
            self.session.refresh_inbox()

    def _plan_frame(self) -> None:
        if not self._frame_planned:
            self._frame_planned = True
            self.set_timer(SPIN_SECONDS if self.session.state.loading else FRAME_SECONDS, self._draw_frame)

    def _draw_frame(self) -> None:
        self._frame_planned = False
        if not self._slot.is_attached:  # the app is closing
            return
        self._transcript.show(self.session.state)
        for bar in (self._heading, self._activity, self._status):
            bar.refresh()
        self._show_request()

    def _show_request(self) -> None:
        """The one in view stays until it is settled, whatever else arrives."""
        pending, shown = {it.id: it for it in self.session.state.pending}, self.request
        if shown and shown.asked.id in pending:
            return
        asked = pending.get(self.wanted_request) or next(iter(pending.values()), None)
        self.request = _PANELS[asked.kind](asked, self.session) if asked else None
        if shown:
            self._slot.screen.set_focus(self.composer.editor)
            shown.remove()
        if self.request:
            self._slot.mount(self.request)
            self.bell()
