"""Where the person types: several lines, history, and completion of commands and paths."""

import re
from collections.abc import Awaitable, Callable, Sequence

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.message import Message
from textual.widgets import OptionList, TextArea

from reeve.core.errors import ReeveError
from reeve.core.text import clean
from reeve.tui.typeset import MUTED, one_line

MAX_SUGGESTED = 50
_WORD = re.compile(r"(?:\\ |\S)*$")


class Editor(TextArea):
    async def _on_key(self, event: events.Key) -> None:
        """Textual runs a binding only once the key has bubbled up, by when later keys of a burst are in the text."""
        taken = self.query_ancestor(Composer).take(event.key)
        for binding in () if taken else self._bindings.key_to_bindings.get(event.key, ()):
            taken = await self.app.run_action(binding.action, self)
        if taken:
            event.stop()
            event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.text = clean(event.text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """These keys scroll the thread, or else stop the work."""
        return not action.startswith("cursor_page") and (action != "copy" or bool(self.selected_text))


class Composer(VerticalGroup):
    class Sent(Message):
        def __init__(self, text: str, *, queue: bool) -> None:
            super().__init__()
            self.text, self.queue = text, queue

    def __init__(
        self,
        commands: Sequence[tuple[str, str]],
        files: Callable[[str], Awaitable[list[str]]],
        earlier: Callable[[], list[str]],
    ) -> None:
        """`earlier` gives the thread's stored prompts. Those typed here may hold secrets, so they stay in memory."""
        super().__init__()
        self._commands, self._files, self._earlier = commands, files, earlier
        self.editor = Editor(highlight_cursor_line=False, placeholder="Ask, or type / for commands")
        self.editor.cursor_blink = False
        self._menu = OptionList(markup=False)
        self._menu.can_focus = self._menu.display = False
        self._suggested: list[str] = []
        self._folders: dict[str, list[str]] = {}
        self._typed: list[str] = []
        self._older: list[str] = []
        self._newer: list[str] = []
        self._completing = False  # Tab asked for paths, though the word has no @

    def compose(self) -> ComposeResult:
        yield self._menu
        yield self.editor

    def put(self, text: str) -> None:
        self.editor.load_text(clean(text))
        self.editor.move_cursor(self.editor.document.end)

    def take(self, key: str) -> bool:
        """Whether the key was for something other than the text."""
        editor = self.editor
        if key in ("enter", "tab", "up", "down", "escape") and self._take_for_menu(key):
            return True
        match key:
            case "enter" if self._before_cursor().endswith("\\"):
                editor.action_delete_left()
                editor.insert("\n")
            case "enter" | "ctrl+n":
                self._send(queue=key == "ctrl+n")
            case "ctrl+j" | "shift+enter" | "alt+enter":
                editor.insert("\n")
            case "up" if editor.navigator.is_first_wrapped_line(editor.cursor_location):
                self._recall(backwards=True)
            case "down" if editor.navigator.is_last_wrapped_line(editor.cursor_location):
                self._recall(backwards=False)
            case "tab" if self._word() and not self.screen.query("Request"):
                self._completing = True
                self.run_worker(self._suggest_paths(accept_only=True), group="paths", exclusive=True)
            case _:
                return False
        return True

    def _send(self, *, queue: bool) -> None:
        if text := self.editor.text.strip():
            self._typed.append(text)
            self._older, self._newer, self._folders = [], [], {}
            self.editor.clear()
            self._offer([])
            self.post_message(self.Sent(text, queue=queue))

    def on_text_area_changed(self) -> None:
        self._suggest()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self._accept(self._suggested[event.option_index])

    def _take_for_menu(self, key: str) -> bool:
        if key in ("enter", "tab"):
            self._suggest()  # quick typing is ahead of the menu
        if not self._suggested:
            return False
        chosen = self._suggested[self._menu.highlighted or 0]
        if key == "escape":
            self._offer([])
        elif key in ("up", "down"):
            self._menu.action_cursor_up() if key == "up" else self._menu.action_cursor_down()
        elif key == "enter" and chosen.strip() == self._word():
            return False
        else:
            is_command = self._is_command()
            self._accept(chosen)
            return not (key == "enter" and is_command)
        return True

    def _recall(self, *, backwards: bool) -> None:
        if not self._newer:
            self._older = list(dict.fromkeys(reversed([*self._earlier(), *self._typed])))[::-1]
        source, other = (self._older, self._newer) if backwards else (self._newer, self._older)
        if source:
            other.append(self.editor.text)
            with self.editor.prevent(TextArea.Changed):
                self.put(source.pop())

    def _before_cursor(self) -> str:
        row, column = self.editor.cursor_location
        return self.editor.document[row][max(0, column - 300) : column]

    def _word(self) -> str:
        found = _WORD.search(self._before_cursor())
        return found[0] if found else ""

    def _is_command(self) -> bool:
        return bool(re.fullmatch(r"/[a-z]*", self._word())) and self.editor.text == self._word()

    def _suggest(self) -> None:
        word = self._word()
        self._completing &= bool(word)
        if self._is_command() and not self._completing:
            fitting = [(name, meaning) for name, meaning in self._commands if f"/{name}".startswith(word)]
            self._offer([(f"/{name} ", Text.assemble(f"/{name:10}", (meaning, MUTED))) for name, meaning in fitting])
        elif not (word.startswith("@") or self._completing):
            self._offer([])
        elif self._path()[0] in self._folders:
            self._offer_paths()
        else:
            self._offer([])
            self.run_worker(self._suggest_paths(), group="paths", exclusive=True)

    def _path(self) -> tuple[str, str]:
        folder, slash, start = self._word().removeprefix("@").replace("\\ ", " ").rpartition("/")
        return folder + slash, start

    async def _suggest_paths(self, *, accept_only: bool = False) -> None:
        folder, _ = self._path()
        if folder not in self._folders:
            try:
                self._folders[folder] = await self._files(folder or ".")
            except ReeveError:
                self._folders[folder] = []
        self._suggest()
        if accept_only and len(self._suggested) == 1:
            self._accept(self._suggested[0])

    def _offer_paths(self) -> None:
        (folder, start), at = self._path(), "@" * self._word().startswith("@")
        names = [it for it in self._folders[folder] if it.startswith(start) and (start or not it.startswith("."))]
        words = [(at + folder + it).replace(" ", "\\ ") + " " * (not it.endswith("/")) for it in names]
        self._offer([(word, one_line(name)) for word, name in zip(words[:MAX_SUGGESTED], names, strict=False)])

    def _offer(self, suggestions: Sequence[tuple[str, Text]]) -> None:
        if (words := [word for word, _ in suggestions]) != self._suggested:
            self._suggested, self._menu.display = words, bool(words)
            self._menu.set_options([label for _, label in suggestions])
            self._menu.highlighted = 0

    def _accept(self, word: str) -> None:
        row, column = self.editor.cursor_location
        self.editor.replace(word, (row, column - len(self._word())), (row, column), maintain_selection_offset=False)
        self._offer([])
