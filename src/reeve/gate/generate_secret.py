"""The tool that makes a password or token which the model can use and never sees."""

import secrets
import string
from collections.abc import Mapping
from typing import ClassVar, Literal

from reeve.core.actions import Action, Part
from reeve.core.conversation import ToolSpec
from reeve.gate.redaction import Redaction
from reeve.tools.schema import arguments_schema
from reeve.tools.tool import Arguments, Job, Result

_LETTERS = (string.ascii_lowercase, string.ascii_uppercase, string.digits)
# Each is a set of character classes. The symbols need no quoting in a shell, URL, YAML or SQL string.
_ALPHABETS = {"alphanumeric": _LETTERS, "hex": ("0123456789abcdef",), "symbols": (*_LETTERS, "-_.")}


class GenerateSecret:
    spec = ToolSpec(
        "generate_secret",
        "Make a random password or token, and get a placeholder to use in commands and files. Never invent one.",
        arguments_schema(
            {},
            {
                "length": {"type": "integer", "minimum": 12, "maximum": 512, "description": "Default 32."},
                "alphabet": {"type": "string", "enum": list(_ALPHABETS), "description": "Default alphanumeric."},
            },
        ),
    )
    takes_secrets: ClassVar[Mapping[str, Literal["text", "shell"]]] = {}

    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction

    async def describe(self, arguments: Arguments) -> Action:
        title = "generate a secret"
        return Action(title=title, parts=(Part(text=title, effect="read", program=self.spec.name),))

    async def witness(self, arguments: Arguments, call_id: str) -> str:
        return ""

    async def run(self, arguments: Arguments, job: Job) -> Result:
        classes, value = _ALPHABETS[arguments.get("alphabet", "alphanumeric")], ""
        # Password rules want one of each class, and a leading dash would read as an option.
        while not (value[:1].isalnum() and all(set(value) & set(each) for each in classes)):
            value = "".join(secrets.choice("".join(classes)) for _ in range(int(arguments.get("length", 32))))
        placeholder = self._redaction.adopt(value, "generated")
        return Result(summary=f"{placeholder}\nThe user can see its value with `reeve secrets reveal`.")

    async def recover(self, arguments: Arguments, job: Job, *, stop: bool) -> Result | None:
        return None  # the value is stored with the outcome, so without one nobody has it
