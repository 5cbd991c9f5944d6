"""A table entry made ready for matching: its verbs as a tree, and each verb's flags with those it inherits."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property

from reeve.core.actions import EFFECTS
from reeve.warden.effects.table import Case, Program, Runs, Verb

_NO_WRAPPER = Runs()


def matches(word: str, globs: str) -> bool:
    """Whether `word` fits one of the globs joined by `|`. A leading `!` asks for the opposite."""
    exact, wild = _alternatives(globs)
    return (word in exact or any(_fits(word, glob) for glob in wild)) != globs.startswith("!")


@cache
def _alternatives(globs: str) -> tuple[frozenset[str], tuple[str, ...]]:
    every = globs.removeprefix("!").split("|")
    return frozenset(every), tuple(glob for glob in every if _is_glob(glob))


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def _fits(word: str, glob: str) -> bool:
    # Compiling a glob costs more than a whole analysis, and its first letter rules most of them out.
    return (glob[:1] in "*?[" or glob[:1] == word[:1]) and (word == glob or fnmatchcase(word, glob))


@cache
def flags_in(selector: str) -> dict[str, str]:
    """Each flag in a list or selector, with the globs that its value must fit, if any."""
    pairs = (item.partition("=") for item in selector.split() if item[0] in "-+")
    return {name: globs.lower() for name, _, globs in pairs}


@cache
def positions_in(selector: str) -> tuple[slice, ...]:
    """The operands that a selector picks."""
    slices = []
    for item in selector.split():
        if item == "*":
            slices.append(slice(None))
        elif item == "last":
            slices.append(slice(-1, None))
        elif item[0].isdigit():
            low, high = span(item)
            slices.append(slice(low - 1, high))
    return tuple(slices)


def span(text: str) -> tuple[int, int | None]:
    low, dots, high = text.partition("..")
    return int(low), int(high) if high else None if dots else int(low)


class Level:
    """A program or one of its verbs, within the entries around it."""

    def __init__(self, entry: Verb, outer: "Level | None") -> None:
        self.entry = entry
        self.outer = outer
        self.chain: tuple[Level, ...] = (self, *outer.chain) if outer else (self,)

    @cached_property
    def takes_value(self) -> dict[str, bool]:
        """Every flag that is known here."""
        entry, runs = self.entry, self.entry.runs or _NO_WRAPPER
        known = dict(self.outer.takes_value) if self.outer and not self.outer.entry.flags_first else {}
        for text in (entry.dry_run, *(text for case in entry.when for text in (case.flags, case.also, case.without))):
            known = dict.fromkeys(flags_in(text), False) | known
        valued = (entry.options, entry.reads, entry.writes, entry.binds, entry.chdir, entry.code)
        for text in (*valued, runs.script, runs.environment, runs.chdir):
            known |= dict.fromkeys(flags_in(text), True)
        return known | dict.fromkeys(flags_in(entry.switches) | flags_in(entry.attached), False)

    @cached_property
    def attached(self) -> frozenset[str]:
        return frozenset(flag for level in self.chain for flag in flags_in(level.entry.attached))

    @cached_property
    def cases(self) -> tuple[tuple["Level", Case], ...]:
        return tuple((level, case) for level in self.chain for case in level.entry.when)

    @cached_property
    def network(self) -> bool:
        return any(level.entry.network for level in self.chain)


class Branch:
    """A point in the tree of verbs."""

    def __init__(self, weight: tuple[int, int] = (0, 0)) -> None:
        self.weight = weight  # the literal characters in the last word that leads here, and in all of them
        self.level: Level | None = None
        self.words: dict[str, Branch] = {}
        self.globs: dict[str, Branch] = {}
        self.skip: Branch | None = None  # where `**` leads

    @property
    def rank(self) -> tuple[int, int, int]:
        return (*self.weight, EFFECTS.index(self.level.entry.effect) if self.level else -1)

    @property
    def goes_on(self) -> bool:
        return bool(self.words or self.globs or self.skip)

    def after(self, word: str) -> Iterator["Branch"]:
        if word in self.words:
            yield self.words[word]
        yield from (branch for glob, branch in self.globs.items() if _fits(word, glob))

    def grow(self, pattern: str) -> list["Branch"]:
        tips = [self]
        for word in pattern.split():
            tips = [tip._child(glob) for tip in tips for glob in word.split("|")]
        return tips

    def _child(self, glob: str) -> "Branch":
        if not glob:
            return self
        if glob == "**":
            self.skip = self.skip or Branch((0, self.weight[1]))
            return self.skip
        children = self.globs if _is_glob(glob) else self.words
        if glob not in children:
            literal = len(glob) - glob.count("*") + (children is self.words)
            children[glob] = Branch((literal, self.weight[1] + literal))
        return children[glob]


class Grammar:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.top = Level(program, None)
        self.root = Branch()
        _plant(self.root, self.top)


def _plant(branch: Branch, level: Level) -> None:
    entry = level.entry
    for effect in EFFECTS:
        if patterns := getattr(entry, effect):
            listed = Level(Verb(effect=effect), level)
            for tip in (tip for pattern in patterns for tip in branch.grow(pattern)):
                tip.level = listed
    for pattern, verb in entry.verbs.items():
        inner = Level(verb, level)
        for tip in branch.grow(pattern):
            tip.level = inner
            _plant(tip, inner)
