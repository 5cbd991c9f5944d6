"""The thread on screen. It lays out only the latest entries, and more as the reader scrolls back."""

from bisect import bisect_right

from rich.text import Text
from textual import events

from reeve.tui.entries import entry_lines
from reeve.tui.guide import welcome
from reeve.tui.pane import Pane
from reeve.tui.state import Entry, Said, State

WINDOW = 80  # entries


class Transcript(Pane):
    def __init__(self) -> None:
        super().__init__(self._lay_out)
        self._state = State()
        self._first = 0  # the oldest entry laid out, counted from the thread's start
        self._following = True
        self._all_unfolded, self._flipped = False, set[str]()
        self._cache: dict[str, tuple[tuple[Entry, int, bool], list[Text]]] = {}
        self._starts: list[tuple[int, str]] = []  # each entry's first row

    def show(self, state: State) -> None:
        before, self._state = self._state, state
        if state.thread is not before.thread:
            self._following, self._flipped = True, set()
        if self._following:
            self._first = state.dropped + max(0, len(state.entries) - WINDOW)
        if _shown(state) != _shown(before):
            self.redraw()

    def redraw(self) -> None:
        super().redraw()
        if self._following:
            self.follow()

    def follow(self) -> None:
        self._following = True
        self.scroll_to(y=self.max_scroll_y, animate=False, immediate=True, force=True)

    def unfold_all(self) -> None:
        self._all_unfolded, self._flipped = not self._all_unfolded, set()
        self.redraw()

    def on_resize(self) -> None:
        if self._following:
            self.call_after_refresh(self.follow)

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()  # a double click would select the whole thread
        row = event.y + self.scroll_offset.y
        if not self.text_selection and row < len(self.lines) and self.lines[row] and self._starts:
            self._flipped ^= {self._starts[max(0, bisect_right(self._starts, row, key=lambda it: it[0]) - 1)][1]}
            super().redraw()
            self._following = self.scroll_y >= self.max_scroll_y

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._following = new_value >= self.max_scroll_y
        if new_value < min(old_value, 1) and self._first > self._state.dropped and not self._following:
            self.call_next(self._reach_back)

    def _reach_back(self) -> None:
        height, self._first = len(self.lines), self._first - WINDOW
        self.redraw()
        self.scroll_to(y=len(self.lines) - height, animate=False, immediate=True)

    def _lay_out(self, width: int) -> list[Text]:
        state, cache = self._state, self._cache
        self._cache, self._starts = {}, []
        lines = welcome(state.outlook, width) if not state.thread.id else []
        for entry in self._entries():
            wanted = (entry, width, self._all_unfolded != (entry.key in self._flipped))
            known, drawn = cache.get(entry.key, (None, []))
            if known != wanted:
                drawn = entry_lines(entry, width, unfolded=wanted[2])
            self._cache[entry.key] = wanted, drawn
            if drawn:
                self._starts.append((len(lines), entry.key))
                lines += (Text(), *drawn)
        return lines

    def _entries(self) -> list[Entry]:
        state = self._state
        if state.loading:
            return []
        entries = list(state.entries[max(0, self._first - state.dropped) :])
        if state.dropped and self._first <= state.dropped:
            entries.insert(0, Said("dropped", "note", f"`reeve threads show {state.thread.id}` has what came before."))
        if state.draft:
            entries.append(Said("draft", "reply", state.draft))
        return entries + [Said(turn.id, "queued", turn.prompt) for turn in state.turns[1:] if turn.prompt]


def _shown(state: State) -> object:
    return state.thread, state.entries, state.draft, state.turns, state.outlook, state.loading
