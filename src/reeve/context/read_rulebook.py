"""The tool that gives the text of a rulebook, of which the prompt holds only the description."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from reeve.core.actions import Action, Part
from reeve.core.conversation import ToolSpec
from reeve.core.errors import ReeveError
from reeve.core.tomlfile import nearest
from reeve.rulebooks.selection import Selection
from reeve.tools.schema import arguments_schema
from reeve.tools.tool import Arguments, Job, Passage, Result


class ReadRulebook:
    spec = ToolSpec(
        "read_rulebook",
        "Read one of the team's rulebooks, or a file that comes with it.",
        arguments_schema(
            {"uri": {"type": "string", "maxLength": 200, "description": "As listed in <rulebooks>."}},
            {"file": {"type": "string", "maxLength": 1000, "description": "As listed after the rulebook's text."}},
        ),
    )
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {}

    def __init__(self, rulebooks: Selection) -> None:
        self._rulebooks = rulebooks

    async def describe(self, arguments: Arguments) -> Action:
        args = tuple(filter(None, (arguments["uri"], arguments.get("file"))))
        title = " ".join(("read rulebook", *args))
        return Action(title=title, parts=(Part(text=title, effect="read", program=self.spec.name, args=args),))

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        return ""

    async def run(self, arguments: Arguments, job: Job) -> Result:
        edition = self._rulebooks.edition(arguments["uri"])
        book, summary = edition.rulebook, f"{edition.uri}, version {edition.version}"
        if name := arguments.get("file", "").removeprefix("./"):
            if name not in book.files:
                raise ReeveError("not_found", f"{book.uri} has no file {name!r}. {nearest(name, book.files)}")
            return Result(summary=f"{name} of {summary}", passages=(Passage(book.files[name]),))
        rules = "\n".join(f"{rule.then} when {rule.when.strip()}: {rule.reason or rule.name}" for rule in book.rules)
        passages = (
            Passage(book.text),
            Passage(rules, "rules that are enforced"),
            Passage("\n".join(book.files), "files: they are not on disk, so read them with `file`"),
        )
        return Result(summary=summary, passages=passages)

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        return None
