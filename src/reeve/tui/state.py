"""All that the UI shows, as one immutable snapshot, and the things that can happen to it."""

from typing import Literal

from msgspec import Struct

from reeve.core.actions import Effect
from reeve.core.conversation import Usage
from reeve.core.interactions import Interaction
from reeve.tui.link import Json


class Said(Struct, frozen=True):
    key: str
    kind: Literal["prompt", "steer", "queued", "reply", "note", "error"]
    text: str


class Card(Struct, frozen=True, kw_only=True):
    """A call. Its `steps` are those of a plan or a group, or the calls of the agent to which it delegated."""

    key: str
    tool: str
    title: str
    status: str = "waiting"  # then `asking`, `running`, `background`, or how it finished
    effect: Effect | None = None
    hosts: tuple[str, ...] = ()
    lane: str = ""
    text: str = ""
    exit_status: int | None = None
    diff: str = ""
    remarks: tuple[str, ...] = ()
    steps: tuple["Card", ...] = ()
    asked: str = ""  # its pending request
    child: str = ""  # the thread to which it delegated


Entry = Said | Card


class OpenTurn(Struct, frozen=True):
    id: str
    prompt: str


class Thread(Struct, frozen=True, kw_only=True):
    """As it stood when it was opened."""

    id: str = ""  # empty: the first prompt starts one
    name: str | None = None
    title: str = ""
    seq: int = 0
    driven: bool = True
    pending: tuple[Interaction, ...] = ()


class Outlook(Struct, frozen=True, kw_only=True):
    """How the next turn would run, as `turn_preview` gives it."""

    cwd: str
    profile: str
    agent: str
    model: str | None
    control: str | None
    allow: str
    read_only: bool
    sandbox: str
    target: dict[str, str | None]
    problem: str
    profiles: tuple[str, ...]
    models: tuple[str, ...]


class State(Struct, frozen=True, kw_only=True):
    thread: Thread = Thread()
    seq: int = 0
    entries: tuple[Entry, ...] = ()
    dropped: int = 0  # how many of the oldest entries are no longer kept
    draft: str = ""
    turns: tuple[OpenTurn, ...] = ()  # the one under way, and those queued behind it
    stopping: bool = False
    usage: Usage = Usage()
    pending: tuple[Interaction, ...] = ()  # this thread's
    inbox: tuple[Interaction, ...] = ()  # every thread's
    choice: dict[str, str] = {}
    outlook: Outlook | None = None
    notice: str = ""  # of a retry or a download
    offline: str = ""  # why the feed is down

    @property
    def loading(self) -> bool:
        return self.seq < self.thread.seq

    @property
    def stalled(self) -> bool:
        """Whether the turn's driver has died."""
        thread = self.thread
        return bool(self.turns) and self.seq == thread.seq and not (thread.driven or thread.pending)

    def said(self, *kinds: str) -> list[str]:
        return [entry.text for entry in self.entries if isinstance(entry, Said) and entry.kind in kinds]


class Heard(Struct, frozen=True):
    line: Json
    within: str = ""  # the call that delegated to the line's thread


class Opened(Struct, frozen=True):
    thread: Thread
    choice: dict[str, str]


class Listed(Struct, frozen=True):
    pending: tuple[Interaction, ...]
    inbox: tuple[Interaction, ...]


class Previewed(Struct, frozen=True):
    choice: dict[str, str]
    outlook: Outlook


class Noted(Struct, frozen=True):
    text: str
    kind: Literal["note", "error"] = "note"


class Offline(Struct, frozen=True):
    reason: str  # empty: it is back


Change = Heard | Opened | Listed | Previewed | Noted | Offline
