"""What opens over the thread: a list to pick from, and a page to read or decide on."""

from collections.abc import Callable, Sequence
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

from reeve.tui.pane import Pane
from reeve.tui.request import button
from reeve.tui.typeset import MUTED, one_line, spread

WIDEST = 100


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
    """Typing narrows the list. If it is `open_ended`, what was typed can itself be picked."""

    def __init__(self, heading: str, rows: Callable[[], Sequence[Row]], empty: str, open_ended: bool = False) -> None:
        super().__init__(heading)
        self._rows, self._empty, self._open_ended = rows, empty, open_ended
        self._filter = Input(placeholder="Type to search", compact=True)
        self._list = OptionList(markup=False)
        self._list.can_focus = False
        self._shown: list[Row] | None = None
        self._box.border_subtitle = "↑↓ move · Enter pick · Esc close"

    def compose(self) -> ComposeResult:
        with self._box:
            yield self._filter
            yield self._list

    def on_resize(self) -> None:
        self._shown = None
        self.update_rows()

    def on_input_changed(self) -> None:
        self.update_rows()

    def update_rows(self) -> None:
        typed = self._filter.value.strip()
        words = typed.casefold().split()
        rows = [it for it in self._rows() if all(w in f"{it.label} {it.aside} {it.value}".casefold() for w in words)]
        if self._open_ended and typed and typed not in (row.value for row in rows):
            rows.append(Row(typed, one_line(typed), Text("as typed", MUTED)))
        if rows == self._shown:
            return
        at, width = self._highlighted(), min(WIDEST, self.app.size.width - 4) - 5
        self._shown = rows
        options = [Option(spread(row.label, row.aside, width)) for row in rows]
        nothing = Option(Text("Nothing matches." if typed else self._empty, MUTED), disabled=True)
        self._list.set_options(options or [nothing])
        if rows:
            self._list.highlighted = next((n for n, row in enumerate(rows) if row.value == at and not typed), 0)

    async def on_key(self, event: events.Key) -> None:
        moves = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}
        if event.key in moves:
            event.stop()
            await self._list.run_action(moves[event.key])

    def on_input_submitted(self) -> None:
        self.update_rows()
        if value := self._highlighted():
            self.action_close(value)

    def on_option_list_option_selected(self) -> None:
        self.action_close(self._highlighted())

    def _highlighted(self) -> str | None:
        at = self._list.highlighted
        return self._shown[at].value if self._shown and at is not None else None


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
