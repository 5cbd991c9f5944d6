"""How each entry of a thread looks: what was said, and a card for each call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from reeve.core.actions import LOCAL
from reeve.core.requests import EFFECT_COLOURS
from reeve.core.text import cut
from reeve.tui.markdown import markdown_lines
from reeve.tui.state import Card, Entry, Said
from reeve.tui.typeset import MUTED, WORDING, clipped, joined, one_line, plain, spread, worded, wrapped

FOLDED_LINES, FOLDED_DIFF, FOLDED_ROWS, LONGEST_TEXT = 4, 12, 10, 50_000
_BAR = Text.assemble(("  │ ", MUTED))
_MARKS = {
    "waiting": ("○", MUTED),
    "asking": ("?", "yellow"),
    "running": ("●", "blue"),
    "background": ("●", "cyan"),
    "ok": ("✓", "green"),
    "cancelled": ("○", MUTED),
    "stopped": ("■", "yellow"),
    "unknown": ("?", "red"),
}
_FAILED = ("✗", "red")
_VOICES = {
    "prompt": ("\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT} ", "bold blue", "bold"),
    "steer": ("↳ ", "bold blue", "bold"),
    "queued": ("queued: ", "blue", MUTED),
    "note": ("  ", "", MUTED),
    "error": ("✗ ", "red", "red"),
}
_UNFINISHED = ("waiting", "asking", "running")


def entry_lines(entry: Entry, width: int, *, unfolded: bool) -> list[Text]:
    if isinstance(entry, Said):
        return _said(entry, width, unfolded)
    if entry.status == "waiting" or entry.asked:  # a request has a panel of its own
        return []
    return [*_heading(entry, width, unfolded), *_body(entry, width, unfolded)]


def diff_lines(diff: str) -> list[Text]:
    return [worded(line) for line in WORDING.diff_lines(cut(diff, LONGEST_TEXT))]


def _said(said: Said, width: int, unfolded: bool) -> list[Text]:
    if said.kind == "reply":
        return [Text.assemble("  ", line) for line in markdown_lines(said.text, max(8, width - 2))]
    mark, colour, style = _VOICES[said.kind]
    lines = wrapped(plain(cut(said.text.strip(), LONGEST_TEXT), style), width, Text.assemble((mark, colour)))
    return lines if unfolded or len(lines) <= 15 else [*lines[:12], Text.assemble("  ", _more(len(lines) - 12, "line"))]


def _mark(status: str) -> Text:
    mark, colour = _MARKS.get(status, _FAILED)
    return Text.assemble((mark, f"bold {colour}"), " ")


def _heading(card: Card, width: int, unfolded: bool) -> list[Text]:
    hosts = f"{len(card.hosts)} hosts" if len(card.hosts) > 2 else ", ".join(card.hosts)
    facts = joined(
        [
            *(one_line(remark, MUTED) for remark in card.remarks),
            one_line("" if card.hosts == (LOCAL,) else hosts, "cyan"),
            Text(card.effect, EFFECT_COLOURS[card.effect]) if card.effect else Text(),
        ]
    )
    start = _mark(card.status) + Text("$ " if card.tool == "run_command" else "", MUTED)
    if len(card.title) + len(start) + facts.cell_len + 2 <= width and "\n" not in card.title:
        return [spread(start + plain(card.title, "bold"), facts, width)]
    title = wrapped(plain(cut(card.title, LONGEST_TEXT), "bold"), width, start)
    if not unfolded and len(title) > 3:
        title[2:] = [Text.assemble("    ", _more(len(title) - 2, "line"))]
    if title[-1].cell_len + facts.cell_len + 2 <= width:
        return [*title[:-1], spread(title[-1], facts, width)]
    return [*title, spread(Text(), facts, width)] if facts else title


def _body(card: Card, width: int, unfolded: bool) -> list[Text]:
    inner = max(8, width - len(_BAR))
    if card.steps and card.steps[0].lane:
        lines = list(_hosts(card, inner, unfolded))
    elif card.steps:
        lines = _steps(card, inner, unfolded)
    elif card.diff and card.status == "ok":
        lines = _fitted([it for it in diff_lines(card.diff) if not _names_file(card, it)], inner, unfolded, FOLDED_DIFF)
    else:
        lines = _output(card, inner, unfolded)
    return [_BAR + line for line in lines]


def _names_file(card: Card, line: Text) -> bool:
    return card.diff.startswith("--- ") and line.plain in card.diff.split("\n", 2)[:2]


def _printed(card: Card) -> list[str]:
    """Less what goes without saying."""
    rows = card.text.rstrip().split("\n") if card.text.strip() else []
    return rows[1:] if card.exit_status == 0 else rows


def _output(card: Card, width: int, unfolded: bool) -> list[Text]:
    rows, failed = _printed(card), card.status not in ("ok", "background", "cancelled", *_UNFINISHED)
    if card.status == "running" and not unfolded:
        return [clipped(plain(row, MUTED), width) for row in rows[-2 * FOLDED_LINES :]]
    first = wrapped(plain(rows.pop(0), "red"), width) if failed and rows else []
    if unfolded:
        return first + [line for row in rows for line in wrapped(plain(row), width)]
    shown = rows if len(rows) <= FOLDED_LINES + 1 else rows[:FOLDED_LINES]
    more = [_more(len(rows) - len(shown), "line")] if shown is not rows else []
    return [*first, *(clipped(plain(row, MUTED), width) for row in shown), *more]


def _fitted(lines: list[Text], width: int, unfolded: bool, most: int) -> list[Text]:
    if unfolded:
        return [part for line in lines for part in wrapped(line, width)]
    shown = lines if len(lines) <= most + 1 else [*lines[:most], _more(len(lines) - most, "line")]
    return [clipped(line, width) for line in shown]


def _more(count: int, noun: str) -> Text:
    return Text(f"▸ {count:,} more {noun}s", f"italic {MUTED}")


def _steps(card: Card, width: int, unfolded: bool) -> list[Text]:
    """A plan's steps, or the latest of a delegate's."""
    hidden = 0 if unfolded or not card.child else max(0, len(card.steps) - FOLDED_LINES)
    lines = [_more(hidden, "call")] if hidden else []
    for step in card.steps[hidden:]:
        lines += _heading(step, width, unfolded)
        if unfolded or step.steps or step.status != "ok":
            lines += _body(step, width, unfolded)
    return lines + (_output(card, width, unfolded) if card.child else [])


def _hosts(card: Card, width: int, unfolded: bool) -> Iterator[Text]:
    lanes = defaultdict[str, list[Card]](list)
    for step in card.steps:
        lanes[step.lane].append(step)
    states = {host: _lane_status(steps) for host, steps in lanes.items()}
    yield clipped(_progress(Counter(states.values())), width)
    # When not all fit, those that need attention come first.
    ranked = sorted(lanes, key=lambda host: (states[host] in ("ok", "waiting", "cancelled"), states[host] == "running"))
    shown = list(lanes) if unfolded or len(lanes) <= FOLDED_ROWS + 1 else ranked[:FOLDED_ROWS]
    column = min(30, max(map(len, shown)))
    for host in shown:
        row = _mark(states[host]) + plain(host.ljust(column), "cyan") + Text(f"  {states[host]:10}", MUTED)
        if unfolded:
            yield row
            yield from (Text("  ") + line for step in lanes[host] for line in _output(step, width - 2, unfolded=True))
        else:
            yield clipped(row + one_line(_gist(lanes[host]), MUTED), width)
    if len(shown) < len(lanes):
        yield _more(len(lanes) - len(shown), "host")


def _lane_status(steps: Sequence[Card]) -> str:
    status = next((step.status for step in steps if step.status != "ok"), "ok")
    return "running" if status == "waiting" and steps[0].status == "ok" else status


def _gist(steps: Sequence[Card]) -> str:
    step = next((it for it in steps if it.status != "ok"), steps[-1])
    return "" if step.status == "cancelled" else "".join(_printed(step)[-1:])


def _progress(counts: Counter[str]) -> Text:
    total, size = counts.total(), 20
    over = total - sum(counts[status] for status in (*_UNFINISHED, "cancelled"))
    good, filled = size * counts["ok"] // total, size * over // total
    bar = Text.assemble(("━" * good, "green"), ("━" * (filled - good), "red"), ("─" * (size - filled), MUTED))
    bad = Text(f"{over - counts['ok']} not ok", "red") if over > counts["ok"] else Text()
    return bar + joined([Text(f" {over} of {total} hosts"), bad])
