"""Foreign text as lines for the screen. It all passes through `plain`, and is never read as markup.

Colours are the terminal's sixteen, which each theme maps to its own, so no line depends on the theme.
"""

import io
import re
from collections.abc import Iterable
from typing import Any

from rich.console import Console
from rich.style import Style
from rich.text import Text

from reeve.core.placeholders import PLACEHOLDER
from reeve.core.requests import Wording
from reeve.core.text import visible

MUTED = "bright_black"
CONSOLE = Console(file=io.StringIO(), markup=False, emoji=False, highlight=False, force_terminal=True)
_OPEN, _CLOSE = "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}", "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
_CHIP = re.compile(f"{_OPEN}[a-z0-9]+·[0-9a-f]{{4}}{_CLOSE}")
_CHIP_STYLE = "not bold magenta on black"
# How `Wording` starts a line: with the bar beside a command, or with the label of a fact.
_MARGIN = re.compile(r"(?P<bar> *│ )| *(?=[A-Z][a-z]+ )[A-Za-z ]{7} (?=\S)|")


def chipped(text: str) -> str:
    return PLACEHOLDER.sub(lambda found: f"{_OPEN}{found[1]}·{found[0][-12:-8]}{_CLOSE}", text)


def lit(text: Text) -> Text:
    text.highlight_regex(_CHIP, _CHIP_STYLE)
    return text


def plain(text: str, style: str = "") -> Text:
    return lit(Text(chipped(visible(text)).expandtabs(4), style, end=""))


def one_line(text: str, style: str = "") -> Text:
    return plain(" ".join(text[:2000].split()), style)


def wrapped(text: Text, width: int, first: Text | str = "", rest: Text | str | None = None) -> list[Text]:
    """With a margin before the first line, and by default as much space before the others."""
    rest = " " * len(first) if rest is None else rest
    lines = text.wrap(CONSOLE, max(8, width - len(first)), overflow="fold")
    return [Text.assemble(rest if number else first, line) for number, line in enumerate(lines)]


def clipped(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis")
    return text


def spread(left: Text, right: Text, width: int) -> Text:
    """One line, with `right` at its far end. It is `left` that gives way."""
    left = clipped(left, width - right.cell_len - 2) if right else clipped(left, width)
    return Text.assemble(left, " " * (width - left.cell_len - right.cell_len), right)


def joined(parts: Iterable[Text]) -> Text:
    return Text("").join(Text.assemble((" · ", MUTED) if n else "", it) for n, it in enumerate(filter(None, parts)))


def keys(*pairs: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, "bold"), (f" {meaning}", MUTED)) for key, meaning in pairs)


def _styled(text: str, *, fg: str | None = None, bold: bool = False, dim: bool = False, **_: Any) -> str:
    """The only escapes in the result are these, so it is safe to decode."""
    style = Style(color=MUTED if dim else fg, bold=bold)
    return "\n".join(map(style.render, chipped(visible(text)).expandtabs(4).split("\n")))


WORDING = Wording(_styled)


def worded(line: str) -> Text:
    return lit(Text.from_ansi(line, end=""))


def hung(line: Text, width: int) -> list[Text]:
    """Wrap a line of `WORDING`. The bar goes on, so that no part of a command can pose as a line of Reeve's."""
    found = _MARGIN.match(line.plain)
    margin, body = (line[: found.end()], line[found.end() :]) if found and found.end() else (Text(), line)
    if not (found and found["bar"]):
        return wrapped(body, width, margin)
    bar = Text.assemble((found["bar"], MUTED))
    return wrapped(body, width, bar, bar)
