"""Lines of text that scroll and can be selected. Only those in view are drawn, however many there are."""

from collections.abc import Callable, Sequence

from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from reeve.tui.typeset import CONSOLE

GUTTER = 2  # the scroll bar, and a space before it


class Pane(ScrollView, can_focus=False):
    """`draw` gives the lines for a width."""

    def __init__(self, draw: Callable[[int], Sequence[Text]]) -> None:
        super().__init__()
        self._draw, self._drawn_for = draw, 0
        self.lines: Sequence[Text] = ()

    def redraw(self) -> None:
        if self._drawn_for:
            self.lines = self._draw(self._drawn_for)
            self.virtual_size = Size(self._drawn_for, len(self.lines))
            self.refresh()

    def scroll_for(self, key: str) -> bool:
        """Whether it is a key that scrolls."""
        page = max(1, self.size.height - 2)
        if rows := {"up": -1, "down": 1, "pageup": -page, "pagedown": page}.get(key):
            self.scroll_to(y=self.scroll_y + rows, animate=False, immediate=True)
        return bool(rows)

    def on_resize(self) -> None:
        self._fit(self.size.width - GUTTER)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._fit(self._drawn_for or width - GUTTER)
        return len(self.lines)

    def render_line(self, y: int) -> Strip:
        row, width = y + self.scroll_offset.y, self.size.width
        if not 0 <= row < len(self.lines):
            return Strip.blank(width, self.rich_style)
        line = Text.assemble(self.lines[row], end="")
        if self.text_selection and (span := self.text_selection.get_span(row)):
            line.stylize("reverse", span[0], len(line) if span[1] < 0 else span[1])
        strip = Strip(line.render(CONSOLE)).apply_style(self.rich_style)
        return strip.crop_extend(0, width, self.rich_style).apply_offsets(0, row)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        """Without the bars in the margin, which nobody wants to paste."""
        spans = ((line.plain, span) for row, line in enumerate(self.lines) if (span := selection.get_span(row)))
        picked = (text[max(start, _margin(text)) : None if end < 0 else end].rstrip() for text, (start, end) in spans)
        return "\n".join(picked), "\n"

    def _fit(self, width: int) -> None:
        if width > 0 and width != self._drawn_for:
            self._drawn_for = width
            self.redraw()


def _margin(text: str) -> int:
    return text.index("│") + 2 if text.lstrip().startswith("│") else 0
