"""What opens over the thread: a list to pick from, and a page to read or decide on."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from msgspec import Struct
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList
from textual.widgets.option_list import Option

from reeve.core.errors import ReeveError
from reeve.tui.pane import Pane
from reeve.tui.request import button
from reeve.tui.typeset import MUTED, one_line, plain, spread

WIDEST, RELOAD_SECONDS = 100, 3


class Row(Struct, frozen=True):
    value: str
    label: Text
    aside: Text


class Dialog(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,ctrl+c", "close")]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._box = VerticalGroup(classes="box")
        self._box.border_title = heading

    def action_close(self, value: str | None = None) -> None:
        if self.is_active:  # a second key may come before it has gone
            self.dismiss(value)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.action_close()


class Picker(Dialog):
    """It opens at once, and then loads its rows. Typing narrows them."""

    def __init__(
        self, heading: str, load: Callable[[], Awaitable[Sequence[Row]]], empty: str = "", *, live: bool = False
    ) -> None:
        super().__init__(heading)
        self._load, self._empty, self._live = load, empty, live
        self._rows: Sequence[Row] = ()
        self._shown: list[Row] = []
        self._loaded = asyncio.Event()
        self._filter, self._list = Input(placeholder="Type to search", compact=True), OptionList(markup=False)
        self._list.can_focus = False
        self._box.border_subtitle = "↑↓ move · Enter pick · Esc close"

    def compose(self) -> ComposeResult:
        with self._box:
            yield self._filter
            yield self._list

    def on_mount(self) -> None:
        self.run_worker(self._keep_loaded())

    def on_resize(self) -> None:
        self._show()

    def on_input_changed(self) -> None:
        self._shown = []  # so that the best match is highlighted
        self._show()

    async def on_key(self, event: events.Key) -> None:
        moves = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}
        if event.key in moves:
            event.stop()
            await self._list.run_action(moves[event.key])

    def on_input_submitted(self) -> None:
        self.run_worker(self._pick())

    def on_option_list_option_selected(self) -> None:
        self.action_close(self._highlighted())

    def matching(self, typed: str) -> list[Row]:
        words = typed.casefold().split()
        rows = [it for it in self._rows if all(w in f"{it.label} {it.aside} {it.value}".casefold() for w in words)]
        return sorted(rows, key=lambda row: not row.value.startswith(typed))

    async def _keep_loaded(self) -> None:
        while True:
            try:
                self._rows = await self._load()
            except ReeveError as error:
                self._rows, self._empty = (), error.message
            self._loaded.set()
            self._show()
            if not self._live:
                return
            await asyncio.sleep(RELOAD_SECONDS)

    async def _pick(self) -> None:
        await self._loaded.wait()
        if value := self._highlighted():
            self.action_close(value)

    def _show(self) -> None:
        at, width = self._highlighted(), min(WIDEST, self.app.size.width - 4) - 5
        rows = self._shown = self.matching(self._filter.value.strip())
        why_none = "Nothing matches." if self._rows else self._empty if self._loaded.is_set() else "Looking…"
        options = [Option(spread(row.label, row.aside, width)) for row in rows]
        self._list.set_options(options or [Option(plain(why_none, MUTED), disabled=True)])
        if rows:
            self._list.highlighted = next((number for number, row in enumerate(rows) if row.value == at), 0)

    def _highlighted(self) -> str | None:
        at = self._list.highlighted
        return self._shown[at].value if self._shown and at is not None else None


class OpenPicker(Picker):
    """What was typed can itself be picked."""

    def matching(self, typed: str) -> list[Row]:
        rows = super().matching(typed)
        is_new = typed and all(row.value != typed for row in rows)
        return [*rows, Row(typed, one_line(typed), Text("as typed", MUTED))] if is_new else rows


class Page(Dialog):
    """It ends with the key of one of its `choices`, which are keys and their meanings."""

    def __init__(self, heading: str, draw: Callable[[int], Sequence[Text]], *choices: tuple[str, str]) -> None:
        super().__init__(heading)
        self._pane, self._choices = Pane(draw), dict(choices)

    def compose(self) -> ComposeResult:
        with self._box:
            yield self._pane
            with HorizontalGroup(classes="answers"):
                yield from (button(key, meaning, key) for key, meaning in self._choices.items())
                yield button("Esc", "Cancel" if self._choices else "Close", "close")

    def on_key(self, event: events.Key) -> None:
        if event.key in self._choices:
            self.action_close(event.key)
        self._pane.scroll_for(event.key)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_close(event.button.name if event.button.name in self._choices else None)
