"""The agent's questions as a form, one at a time."""

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.widgets import Button, Input, Label, OptionList

from reeve.core.interactions import Interaction, Question, QuestionAnswer
from reeve.core.requests import read_answer
from reeve.tui.pane import Pane
from reeve.tui.request import Request, button
from reeve.tui.session import Session
from reeve.tui.typeset import MUTED, one_line, plain, wrapped


class _Words(Input):
    """While it is empty, the keys that would do nothing in it work the form."""

    async def _on_key(self, event: events.Key) -> None:
        form = self.query_ancestor(Questions)
        if event.key in ("up", "down", "ctrl+d") or (not self.value and event.key in ("space", "left")):
            event.stop()
            event.prevent_default()
            form.work(event.key, event.time)


class Questions(Request):
    def __init__(self, asked: Interaction, session: Session) -> None:
        super().__init__(asked, session)
        self._number = 0
        self._answers = [QuestionAnswer(question.id) for question in asked.questions]
        self._ticked: set[str] = set()
        self._prompt = Pane(lambda width: wrapped(plain(self._question.prompt, "bold"), width))
        self._options, self._words = OptionList(markup=False), _Words(compact=True, select_on_focus=False)
        self._options.can_focus = False

    @property
    def _question(self) -> Question:
        return self.asked.questions[self._number]

    def compose(self) -> ComposeResult:
        yield self._prompt
        yield self._options
        yield self._words
        with HorizontalGroup(classes="answers"):
            yield button("Enter", "Answer", "approve")
            yield button("←", "Back", "back")
            yield button("Ctrl+D", "Decline", "deny")
            yield Label("↑↓ choose, Space for several", classes="hint")
            yield Label("Tab to answer", classes="away")

    def on_mount(self) -> None:
        self._turn_to(0)

    def take_focus(self) -> None:
        self.screen.set_focus(self._words)

    def work(self, key: str, moment: float) -> None:
        match key:
            case "up":
                self._options.action_cursor_up()
            case "down":
                self._options.action_cursor_down()
            case "space" if self._options.highlighted is not None:
                self._tick(self._options.highlighted)
            case "left" if self._number:
                self._turn_to(self._number - 1)
            case "enter" if self.is_live(moment):
                self._go_on()
            case "ctrl+d" if self.is_live(moment):
                self.settle(self.session.answer(self.asked, ()))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._tick(event.option_index)
        self.take_focus()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.work("enter", event.time)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.work({"approve": "enter", "back": "left"}.get(event.button.name or "", "ctrl+d"), event.time)

    def _tick(self, index: int) -> None:
        self._ticked ^= {self._question.options[index].label}
        self._options.replace_option_prompt_at_index(index, self._labels()[index])

    def _go_on(self) -> None:
        question, typed, at = self._question, self._words.value.strip(), self._options.highlighted
        chosen = tuple(option.label for option in question.options if option.label in self._ticked)
        if not chosen and at is not None:
            chosen = (question.options[at].label,)
        if not (chosen or typed):
            return
        given = QuestionAnswer(question.id, chosen, typed) if chosen else read_answer(question, typed)
        self._answers[self._number] = given
        if self._number + 1 < len(self._answers):
            self._turn_to(self._number + 1)
        else:
            self.settle(self.session.answer(self.asked, self._answers))

    def _turn_to(self, number: int) -> None:
        """Nothing is highlighted at first, so a stray Enter chooses nothing."""
        self._number, total = number, len(self._answers)
        given, has_options = self._answers[number], bool(self._question.options)
        self._ticked, self._words.value = set(given.options), given.text
        self.border_title = "The agent asks" + (f" ({number + 1} of {total})" if total > 1 else "")
        self._words.placeholder = "Or type an answer of your own" if has_options else "Type your answer"
        self._options.set_options(self._labels())
        self._options.highlighted, self._options.display = None, has_options
        self.query_one(".back").display, self.query_one(".hint").visible = number > 0, has_options
        self._prompt.redraw()
        self._prompt.refresh(layout=True)

    def _labels(self) -> list[Text]:
        return [
            Text.assemble(
                ("■ ", "cyan") if option.label in self._ticked else ("□ ", MUTED),
                one_line(option.label),
                plain(f"  {option.description}", MUTED),
            )
            for option in self._question.options
        ]
