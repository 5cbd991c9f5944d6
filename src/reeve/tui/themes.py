"""Light and dark. Each gives its own meaning to the terminal's colours, in which all text is written."""

from collections.abc import Mapping

from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.theme import Theme

_COLOURS = {  # dark, then light
    "background": ("#14171c", "#fcfcfa"),
    "foreground": ("#d9dee6", "#23282f"),
    "raised": ("#222730", "#ecedea"),  # the terminal's black, used only as a background
    "red": ("#f2777a", "#c02d35"),
    "green": ("#86c98a", "#22763a"),
    "yellow": ("#e8c170", "#8f6200"),
    "blue": ("#79aef2", "#1f5fc4"),
    "magenta": ("#c89bf0", "#8340bd"),
    "cyan": ("#6cc7d1", "#0c7380"),
    "muted": ("#8b95a5", "#666e79"),
    "line": ("#39414e", "#cdd0d3"),
}
_HUES = ("red", "green", "yellow", "blue", "magenta", "cyan", "foreground")


def preferred(env: Mapping[str, str]) -> str:
    """Some terminals give the number of their background colour in COLORFGBG."""
    told = "light" if env.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else "dark"
    return f"reeve-{wish if (wish := env.get('REEVE_THEME', '').lower()) in ('light', 'dark') else told}"


def theme(*, dark: bool) -> Theme:
    colour = _palette(dark)
    return Theme(
        name="reeve-dark" if dark else "reeve-light",
        dark=dark,
        primary=colour["blue"],
        secondary=colour["cyan"],
        accent=colour["magenta"],
        success=colour["green"],
        warning=colour["yellow"],
        error=colour["red"],
        foreground=colour["foreground"],
        background=colour["background"],
        surface=colour["background"],
        panel=colour["raised"],
        variables={"muted": colour["muted"], "line": colour["line"]},
    )


def terminal_theme(*, dark: bool) -> TerminalTheme:
    rgb = {name: Color.parse(value).rgb for name, value in _palette(dark).items()}
    hues = [rgb[name] for name in _HUES]
    return TerminalTheme(rgb["background"], rgb["foreground"], [rgb["raised"], *hues], [rgb["muted"], *hues])


def _palette(dark: bool) -> dict[str, str]:
    return {name: pair[not dark] for name, pair in _COLOURS.items()}
