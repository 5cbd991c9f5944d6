"""What one shell process knows at a point in the script: its variables and where it is."""

from collections.abc import Mapping

from msgspec import Struct, structs

from reeve.core.actions import Place
from reeve.warden.effects.conventions import listed
from reeve.warden.effects.paths import resolve
from reeve.warden.effects.word import UNKNOWN, Origin, Word, any_of

Value = tuple[Word, ...]  # one word, unless it is an array
ARGUMENTS = "@"
_SHORTEST_SECRET = 8  # a shorter value turns up inside others by chance


class Scope(Struct):
    place: Place
    env: Mapping[str, str] | None  # None: not known
    secrets: Mapping[str, str]  # the secret variables, with their values where the environment has them
    variables: dict[str, Value] = {}
    exported: frozenset[str] = frozenset()
    exports_all: bool = False
    contained: bool = False  # in a container, whose files are not those of the host
    looped: bool = False

    def fork(self) -> "Scope":
        return structs.replace(self, variables=dict(self.variables))

    def child(self) -> "Scope":
        """The scope of a new shell, which gets only what is exported."""
        return structs.replace(self, variables={n: v for n, v in self.variables.items() if self._passes_on(n)})

    def elsewhere(self, place: Place, *, contained: bool) -> "Scope":
        return Scope(place, None, {}, contained=contained, looped=self.looped)

    def lookup(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        shown = f"${name}"
        if name.isdecimal() or name == "*":
            return self._argument(name)
        if name == "PWD" and self.place.cwd:
            return (Word(self.place.cwd, Origin.VARIABLE),)
        if secrets := self._secrets_in(name):
            return (Word(shown, Origin.COMPUTED, secrets=secrets),)
        if self.env is not None and name in self.env and name not in ("_", "OLDPWD"):
            return (Word(self.env[name], Origin.VARIABLE),)
        if name == "HOME":
            return (Word("~", Origin.VARIABLE),)
        if name in ("?", "$", "#", "!", "PWD", "OLDPWD", "USER") or name in listed("shell_variables"):
            return (Word(shown, Origin.COMPUTED),)
        if self.env is None or name in (ARGUMENTS, "_", "-", "REPLY"):
            return (UNKNOWN.word(shown),)
        return (Word("", Origin.UNSET, wild=True, loose=name.upper() in listed("option_variables")),)

    def assign(self, name: str, value: Value, *, export: bool = False) -> None:
        self.variables[name] = value
        if export or self.exports_all:
            self.exported |= {name}

    def assignments(self) -> dict[str, str | None]:
        """What the script has put in the environment of the next program."""
        given = ((name, value) for name, value in self.variables.items() if self._passes_on(name))
        return {name: value[0].text if len(value) == 1 and not value[0].computed else None for name, value in given}

    def exported_words(self) -> list[Word]:
        return [word for name, value in self.variables.items() if self._passes_on(name) for word in value]

    def change_directory(self, target: Word | None) -> None:
        known = target and not target.computed and not any(mark in target.text for mark in "*?[")
        path = resolve(target.text or ".", self.place.cwd) if target and known else ""
        self.place = structs.replace(self.place, cwd=path if path.startswith(("/", "~")) else None)

    def forget(self) -> None:
        """After code that could have set anything."""
        home = self.lookup("HOME")
        self.variables = {name: (self._either(name, v, (UNKNOWN.word(""),)),) for name, v in self.variables.items()}
        self.env, self.variables["HOME"] = None, home

    def merge(self, other: "Scope") -> set[str]:
        """Keep what holds whichever of two paths was taken, and say which names are in doubt."""
        names = {n for n in self.variables | other.variables if self.variables.get(n) is not other.variables.get(n)}
        for name in names:
            self.variables[name] = (self._either(name, self.lookup(name), other.lookup(name)),)
        self.exported |= other.exported
        if other.env is None:
            self.env = None
        if self.place.cwd != other.place.cwd:
            self.change_directory(None)
        return names

    def _either(self, name: str, first: Value, second: Value) -> Word:
        return any_of([word for word in first + second if word.origin is not Origin.UNSET], f"${name}")

    def _passes_on(self, name: str) -> bool:
        return name in self.exported or (self.env is not None and name in self.env)

    def _argument(self, name: str) -> Value:
        arguments = self.lookup(ARGUMENTS)
        if name == "*":
            return arguments
        if ARGUMENTS in self.variables and len(name) == 1 and 0 < int(name) <= len(arguments):
            return (arguments[int(name) - 1],)
        return (any_of((*arguments, UNKNOWN.word("")), f"${name}"),)

    def _secrets_in(self, name: str) -> tuple[str, ...]:
        if name in self.secrets:
            return (f"${name}",)
        value = self.env.get(name, "") if self.env else ""
        return tuple(
            f"${n}" for n, secret in self.secrets.items() if len(secret) >= _SHORTEST_SECRET and secret in value
        )


def steers(name: str, value: Value) -> bool:
    """Whether setting this variable changes which code a later command runs."""
    if name not in listed("steering_variables"):
        return False
    if len(value) != 1 or not value[0].certain:
        return True
    text = value[0].text
    if name == "PATH":
        return not all(directory in listed("system_directories") for directory in text.split(":"))
    return bool(text) and not (name.endswith(("PAGER", "EDITOR")) and text in listed("harmless_values"))
