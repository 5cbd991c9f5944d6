"""The slash commands. The palette, completion, the help and the shortcuts are all made from this table."""

from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from rich.text import Text

from reeve.core.actions import LOCAL
from reeve.core.cursors import MAX_PAGE
from reeve.core.errors import ReeveError
from reeve.core.interactions import Interaction
from reeve.core.requests import EFFECT_COLOURS
from reeve.core.text import shorten
from reeve.tui.dialogs import OpenPicker, Page, Picker, Row
from reeve.tui.entries import diff_lines
from reeve.tui.guide import KEYS, listing
from reeve.tui.link import Json
from reeve.tui.state import Noted
from reeve.tui.typeset import MUTED, hung, joined, one_line, plain, wrapped

if TYPE_CHECKING:
    from reeve.tui.app import ReeveApp

_STATUS_COLOURS = {"running": "blue", "queued": "blue", "parked": "yellow", "failed": "red"}


class Command(Struct, frozen=True):
    run: Callable[["ReeveApp", str], Awaitable[None]]
    meaning: str
    key: str = ""


async def _new(app: "ReeveApp", _: str) -> None:
    await app.session.open(None)


async def _threads(app: "ReeveApp", wanted: str) -> None:
    async def rows() -> list[Row]:
        return list(map(_thread_row, (await app.session.link.call("thread_list", limit=MAX_PAGE))["threads"]))

    if wanted := wanted or await app.ask(Picker("Threads", rows, "There are no threads yet.")):
        await app.session.open(wanted)


def _thread_row(thread: Json) -> Row:
    label = joined([one_line(thread["name"] or "", "bold"), one_line(thread["title"] or thread["id"])])
    status = one_line(thread["status"], _STATUS_COLOURS.get(thread["status"], MUTED))
    return Row(thread["id"], label, status + _age(thread["updated_at"]))


def _age(stamp: str) -> Text:
    minutes = max(0, int((datetime.now(UTC) - datetime.fromisoformat(stamp)).total_seconds() // 60))
    age = f"{minutes // 1440}d" if minutes >= 1440 else f"{minutes // 60}h" if minutes >= 60 else f"{minutes}m"
    return Text(f"{f'{age} ago' if minutes else 'now':>9}", MUTED)


async def _inbox(app: "ReeveApp", _: str) -> None:
    async def rows() -> list[Row]:
        return list(map(_request_row, await app.session.list_inbox()))

    if picked := await app.ask(Picker("Inbox", rows, "Nothing waits for an answer.", live=True)):
        thread_id, app.wanted_request = picked.split()
        await app.session.open(thread_id)


def _request_row(asked: Interaction) -> Row:
    kind, colour = (asked.effect, EFFECT_COLOURS[asked.effect]) if asked.kind == "permission" else ("question", "cyan")
    hosts = one_line(shorten(", ".join(host for host in asked.context.hosts if host != LOCAL), 24), "cyan")
    label = Text.assemble((f"{kind:10}", colour), one_line(asked.title))
    return Row(f"{asked.thread_id} {asked.id}", label, Text.assemble(hosts, _age(asked.created_at)))


async def _switch(app: "ReeveApp", key: str, wanted: str, picker: Picker) -> None:
    if wanted := wanted or await app.ask(picker):
        await app.session.choose(key, wanted)
        app.session.apply(Noted(f"From the next turn on, the {key} is {wanted}."))


def _choices(names: tuple[str, ...], current: str | None) -> list[Row]:
    return [Row(name, one_line(name), Text("in use" if name == current else "", "green")) for name in names]


async def _model(app: "ReeveApp", wanted: str) -> None:
    async def rows() -> list[Row]:
        outlook = await app.session.preview()
        return _choices(outlook.models, outlook.model)

    await _switch(app, "model", wanted, OpenPicker("Model: pick one, or type provider/model", rows, "None is known."))


async def _profile(app: "ReeveApp", wanted: str) -> None:
    async def rows() -> list[Row]:
        outlook = await app.session.preview()
        return _choices(outlook.profiles, outlook.profile)

    await _switch(app, "profile", wanted, Picker("Profile", rows))


async def _agent(app: "ReeveApp", wanted: str) -> None:
    async def rows() -> list[Row]:
        return list(map(_agent_row, (await app.session.link.call("agent_list"))["agents"]))

    await _switch(app, "agent", wanted, Picker("Agent", rows))


def _agent_row(agent: Json) -> Row:
    about = one_line(agent["reason"] or agent["description"], MUTED)
    aside = one_line(agent["control"], "green") if agent["available"] else Text("unavailable", "red")
    return Row(agent["name"], plain(f"{agent['name']:11} ") + about, aside)


async def _undo(app: "ReeveApp", _: str) -> None:
    session, thread_id = app.session, app.session.thread_id()
    report = await session.link.call("thread_undo", thread_id=thread_id, dry_run=True)
    choices = [("u", "Undo these edits")] if any(edit["status"] == "undone" for edit in report["edits"]) else []
    rows = list(_undo_rows(report))
    if await app.ask(Page("Undo", lambda width: [line for row in rows for line in hung(row, width)], *choices)):
        for edit in (await session.link.call("thread_undo", thread_id=thread_id))["edits"]:
            if edit["status"] in ("conflict", "failed"):
                session.apply(Noted(f"Left alone: {edit['path']}. {edit['reason']}", "error"))


def _undo_rows(report: Json) -> Iterator[Text]:
    if not report["edits"]:
        yield Text("There are no file edits to take back.")
    for edit in report["edits"]:
        path = edit["path"] if edit["host"] == LOCAL else f"{edit['host']}:{edit['path']}"
        if edit["status"] == "undone":
            yield from (plain(path, "bold"), *(Text("│ ") + line for line in diff_lines(edit["diff"])[2:]))
        else:
            yield plain(f"Left alone: {path}. {edit['reason']}", MUTED if edit["status"] == "unchanged" else "red")
    if report["irreversible"]:
        yield from (Text(), Text("Undo cannot reverse these:", "yellow"))
        yield from (Text("│ ") + one_line(call["title"]) for call in report["irreversible"])


async def _fork(app: "ReeveApp", name: str) -> None:
    fork = await app.session.link.call("thread_fork", thread_id=app.session.thread_id(), name=name or None)
    await app.session.open(fork["id"])


async def _resume(app: "ReeveApp", _: str) -> None:
    await app.session.resume()


async def _queue(app: "ReeveApp", text: str) -> None:
    if not text:
        raise ReeveError("invalid_argument", "Say what the next turn is to do: /queue TEXT")
    await app.session.send(text, queue=True)


async def _copy(app: "ReeveApp", _: str) -> None:
    if not (replies := app.session.state.said("reply")):
        raise ReeveError("failed_precondition", "There is no reply to copy yet.")
    app.copy_to_clipboard(replies[-1])


async def _theme(app: "ReeveApp", _: str) -> None:
    app.theme = "reeve-light" if app.current_theme.dark else "reeve-dark"


async def _palette(app: "ReeveApp", _: str) -> None:
    async def rows() -> list[Row]:
        return [
            Row(name, Text.assemble(f"/{name:10}", (command.meaning, MUTED)), Text(command.key.title(), MUTED))
            for name, command in COMMANDS.items()
            if name not in ("commands", "queue")
        ]

    if name := await app.ask(Picker("Commands", rows)):
        await COMMANDS[name].run(app, "")


async def _help(app: "ReeveApp", _: str) -> None:
    shortcuts = [(command.key.title(), command.meaning) for command in COMMANDS.values() if command.key]
    await app.ask(Page("Keys", lambda width: listing([*KEYS, *shortcuts], width)))


async def _quit(app: "ReeveApp", _: str) -> None:
    state = app.session.state
    if state.turns and not (state.pending or state.stalled or state.offline):
        said = Text("The turn can go on without you. If it needs an answer, it waits in the inbox.")
        choices = ("b", "Leave it working"), ("s", "Stop it and quit")
        choice = await app.ask(Page("A turn is under way", lambda width: wrapped(said, width), *choices))
        if not choice:
            return
        if choice == "s":
            await app.session.interrupt(queued_too=True)
    app.exit()


COMMANDS = {
    "new": Command(_new, "Start a new thread"),
    "threads": Command(_threads, "Open another thread", "ctrl+t"),
    "inbox": Command(_inbox, "See what waits for an answer, in any thread", "ctrl+g"),
    "model": Command(_model, "Switch the model"),
    "agent": Command(_agent, "Switch the agent"),
    "profile": Command(_profile, "Switch the profile"),
    "undo": Command(_undo, "Take back this thread's file edits"),
    "fork": Command(_fork, "Branch off with this thread's history"),
    "resume": Command(_resume, "Carry on from where the last turn stopped"),
    "queue": Command(_queue, "Run a prompt after this turn"),
    "copy": Command(_copy, "Copy the last reply"),
    "theme": Command(_theme, "Switch between light and dark"),
    "commands": Command(_palette, "Search the commands", "ctrl+p"),
    "help": Command(_help, "Show the keys", "f1"),
    "quit": Command(_quit, "Quit", "ctrl+q"),
}
