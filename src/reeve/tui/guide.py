"""What the UI says about itself: the first screen, the set-up of a model, and the keys."""

from collections.abc import Iterable

from rich.text import Text

from reeve.tui.state import Outlook
from reeve.tui.typeset import MUTED, plain, wrapped

KEYS = (
    ("Enter", "Send. While the agent works, steer it"),
    ("Ctrl+N", "Queue the text as the next turn"),
    ("Ctrl+J", "New line. Also Shift+Enter, or \\ and Enter"),
    ("Esc", "Interrupt the turn"),
    ("Up, Down", "Earlier prompts"),
    ("Tab", "Complete a command or a path, or go to the request"),
    ("PgUp, PgDn", "Scroll"),
    ("Ctrl+O", "Unfold or fold every call. A click does it for one"),
    ("Drag", "Select and copy"),
    ("Ctrl+C", "Clear the text, else interrupt, else quit"),
)
_FIRST_STEPS = (
    ("/", "commands"),
    ("@", "name a file"),
    ("Ctrl+T", "earlier threads"),
    ("Ctrl+G", "requests that wait for you"),
    ("F1", "all keys"),
)
_THEN = (
    ("/model", "use a model now, such as /model ollama/qwen3"),
    ("/agent", "use another agent, with its own login"),
    ("/profile", "use another profile"),
)
_KEEP = "To keep a model: reeve config set profiles.default.model PROVIDER/MODEL"


def welcome(outlook: Outlook | None, width: int) -> list[Text]:
    def paragraph(text: str, style: str = "") -> list[Text]:
        rows = (plain(row, style) for row in text.split("\n"))
        return [line for row in rows for line in wrapped(row, width, "  ", " " * (6 if "  - " in row else 2))]

    if outlook and outlook.problem:
        head = [Text(), *paragraph("Set up an agent and a model", "bold yellow"), *paragraph(outlook.problem)]
        return [*head, Text(), *listing(_THEN, width), Text(), *paragraph(_KEEP, MUTED)]
    return [
        Text(),
        *paragraph("What needs doing?", "bold blue"),
        *paragraph("Reads run, changes ask, secrets stay hidden, and all is on record.", MUTED),
        Text(),
        *listing(_FIRST_STEPS, width),
    ]


def listing(rows: Iterable[tuple[str, str]], width: int) -> list[Text]:
    return [
        line
        for key, meaning in rows
        for line in wrapped(Text(meaning, MUTED), width, Text.assemble((f"  {key:12}", "bold")))
    ]
