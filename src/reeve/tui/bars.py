"""The single lines around the thread: its title, what is going on, and how the next turn would run."""

import time
from collections.abc import Callable

from rich.text import Text
from textual.strip import Strip
from textual.widget import Widget

from reeve.tui.state import Outlook, State
from reeve.tui.typeset import CONSOLE, MUTED, clipped, joined, keys, one_line, spread

_SPINNER = "◐◓◑◒"
_TARGETS = {"namespace": "ns", "terraform": "tf", "git_branch": "git"}


class Bar(Widget):
    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int], Text], name: str) -> None:
        super().__init__(id=name)
        self._draw = draw

    def render_line(self, y: int) -> Strip:
        strip = Strip(Text.assemble(self._draw(self.size.width), end="").render(CONSOLE))
        return strip.apply_style(self.rich_style).crop_extend(0, self.size.width, self.rich_style)


def heading(state: State, address: str, width: int) -> Text:
    title = state.thread.name or state.thread.title or "".join(state.said("prompt")[:1]) or "New thread"
    elsewhere = len(state.inbox) - len(state.pending)
    place = address or (state.outlook.cwd if state.outlook else "")
    where = one_line(place if len(place) <= width // 3 else "…" + place[-width // 3 :], MUTED)
    right = joined([where, Text(f"{elsewhere} in the inbox", "bold yellow") if elsewhere > 0 else Text()])
    return spread(Text.assemble(("reeve  ", "bold blue"), one_line(title)), right, width)


def activity(state: State, width: int) -> Text:
    if state.offline:
        return clipped(one_line(state.offline, "red"), width)
    if state.loading:
        return Text("Reading the thread…", MUTED)
    if state.stalled:
        return spread(Text("Nobody is driving this turn.", "yellow"), keys(("/resume", "go on"), ("Esc", "end")), width)
    if state.pending or not state.turns:
        return clipped(one_line(state.notice, "yellow"), width)
    doing = "Stopping…" if state.stopping else state.notice or "Working…"
    spinner = _SPINNER[int(time.monotonic() * 4) % len(_SPINNER)]
    hints = Text() if state.notice else keys(("Enter", "steer"), ("Ctrl+N", "queue"), ("Esc", "interrupt"))
    return spread(one_line(f"{spinner} {doing}", "blue"), hints, width)


def status(state: State, width: int) -> Text:
    usage = state.usage
    tokens, cost = usage.input_tokens + usage.output_tokens, usage.cost_usd
    count = f"{tokens / 1e6:.1f}M" if tokens >= 1e6 else f"{tokens / 1000:.1f}k" if tokens >= 1000 else tokens
    spent = Text(f"{count} tokens · ${cost:.{3 if 0 < cost < 0.1 else 2}f}", MUTED)
    if not state.outlook:
        return spread(Text("not ready" if state.said("error") else "starting…", MUTED), spent, width)
    return spread(_outlook(state.outlook), spent, width)


def _outlook(outlook: Outlook) -> Text:
    """What matters most comes first, because a narrow screen cuts the end off."""
    agent = "" if outlook.agent == "builtin" else outlook.agent
    who = " ".join(filter(None, (agent, outlook.model))) or "no model"
    targets = [f"{_TARGETS.get(key, key)}:{value or '?'}" for key, value in outlook.target.items()]
    return joined(
        [
            one_line(who, "bold red" if outlook.problem else "bold"),
            one_line(outlook.control or "", "green" if outlook.control == "hosted" else "yellow"),
            one_line("" if outlook.allow == "read" or outlook.read_only else f"allows {outlook.allow}", "yellow"),
            one_line(" ".join(targets), "cyan"),
            one_line("read-only" if outlook.read_only else "", MUTED),
            one_line("" if outlook.sandbox == "off" else "sandbox", MUTED),
            one_line("" if outlook.profile == "default" else f"profile {outlook.profile}", MUTED),
        ]
    )
