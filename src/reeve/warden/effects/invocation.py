"""Sorting a command's words into its verb, flags, operands and wrapped command, as the program itself would."""

from collections import deque

from msgspec import Struct

from reeve.warden.effects.grammar import Branch, Grammar, Level, flags_in, matches, positions_in
from reeve.warden.effects.word import Origin, Word


class Flag(Struct, frozen=True):
    name: str
    value: Word | None
    level: Level  # where on the line it stood
    doubtful: bool  # it may really be the value of the flag before it, which is unknown or whose value may vanish


class Invocation:
    def __init__(self, grammar: Grammar, words: list[Word]) -> None:
        self.grammar = grammar
        self.level = grammar.top
        self.verb: list[str] = []
        self.flags: list[Flag] = []
        self.operands: list[Word] = []
        self.dashes: int | None = None  # how many operands precede `--`
        self.wrapped: list[Word] = []
        self.doubt = ""  # why this reading may be wrong
        self._branches = [grammar.root] if grammar.root.goes_on else []
        self._skipping: list[Branch] = []
        self._rest = deque(words)
        self._after_unknown = False
        if grammar.program.style == "tar" and words and words[0].text.isalpha():
            self._bundle(self._rest.popleft())
        self._read()

    def visible(self, level: Level) -> list[Flag]:
        """The flags that the cases and selectors of `level` apply to."""
        if level.entry.flags_first:
            return [flag for flag in self.flags if flag.level is level]
        return [flag for flag in self.flags if flag.level is level or not flag.level.entry.flags_first]

    def values(self, selector: str, level: Level | None = None) -> list[Word]:
        """The values of the flags in a selector."""
        if not selector or not self.flags:
            return []
        names = flags_in(selector)
        return [flag.value for flag in self.visible(level or self.level) if flag.name in names and flag.value]

    def select(self, selector: str) -> list[Word]:
        if not selector:
            return []
        words = self.values(selector) + [word for picked in positions_in(selector) for word in self.operands[picked]]
        for key in (item for item in selector.split() if item.endswith("=")):
            words += [word.with_text(word.text[len(key) :]) for word in self.operands if word.text.startswith(key)]
        return words

    def _read(self) -> None:
        while self._rest:
            word = self._rest.popleft()
            text, runs = word.text, self.level.entry.runs
            ended = self.dashes is not None or (self.level.entry.flags_first and bool(self.operands))
            if self.dashes is None and text == "--":
                self.dashes = len(self.operands)
                if runs and runs.after == "--":
                    self.wrapped = list(self._rest)
                    return
            elif not ended and len(text) > 1 and text[0] == "-":
                self._flag(word)
                continue
            elif self._branches or self._skipping:
                self._step(word)
            elif runs and runs.after == len(self.operands):
                self.wrapped = [word, *self._rest]
                return
            else:
                self.operands.append(word)
            self._after_unknown = False

    def _step(self, word: Word) -> None:
        """Follow one more word down the tree of verbs."""
        if word.origin and not self._is_name(word):
            self.doubt = "a variable or a substitution stands where the verb does"
        skipping = self._skipping + [branch.skip for branch in self._branches if branch.skip]
        text = word.text.lower() if self.grammar.program.ignore_case else word.text
        reached = [child for branch in self._branches + skipping for child in branch.after(text)]
        self.operands.append(word)
        best = max(reached, key=lambda branch: branch.rank if branch.level else (-1,), default=None)
        if best and best.level:
            self.level, skipping = best.level, []
            self.verb += [operand.text for operand in self.operands]
            self.operands = []
        self._branches = [branch for branch in reached if branch.goes_on]
        self._skipping = skipping if skipping and matches(text, self.grammar.program.groups) else []
        runs = self.level.entry.runs
        if runs and runs.after == 0 and self.operands and not self._branches:
            self._rest.appendleft(self.operands.pop())

    def _is_name(self, word: Word) -> bool:
        """Whether the word fills a place that takes any name, as in `service NAME status`."""
        known = word.origin is Origin.VARIABLE
        return known and bool(self._branches) and all(list(b.globs) == ["*"] and not b.words for b in self._branches)

    def _flag(self, word: Word) -> None:
        name, equals, value = word.text.partition("=")
        known = self.level.takes_value
        if self.grammar.program.style == "go":
            if name not in known:
                name = name[1:] if name[1:2] == "-" else "-" + name if "-" + name in known else name
        elif name[1:2] != "-" and (len(name) == 2 or name not in known):
            self._cluster(word)
            return
        elif name not in known:
            name = next((full for full in flags_in(self.level.entry.writes) if full.startswith(name)), name)
        self._add(name, word.with_text(value) if equals else None, word)

    def _cluster(self, word: Word) -> None:
        for end, letter in enumerate(word.text[1:], 2):
            name, rest = "-" + letter, word.text[end:]
            if rest and (rest[0] == "=" or self.level.takes_value.get(name) or name in self.level.attached):
                self._add(name, word.with_text(rest.removeprefix("=")), word)
                return
            self._add(name, None, word)
            self._after_unknown |= bool(rest) and end > 2 and self.flags[-1].doubtful

    def _bundle(self, word: Word) -> None:
        """tar's first word needs no dash, and its letters take their values in turn."""
        for letter in word.text:
            self._add("-" + letter, None, word)

    def _add(self, name: str, value: Word | None, word: Word) -> None:
        takes_value = self.level.takes_value.get(name)
        if word.computed and ("$" in name or "`" in name):
            self.doubt = f"the flag `{word.text}` is known only at run time"
        if value is None and self._rest:
            if takes_value:
                value = self._rest.popleft()
            elif takes_value is None and self._position_matters() and not self._rest[0].text.startswith("-"):
                self.doubt = f"`{name}` is not a known flag, and may take the next word as its value"
        if value and value.splits and value.computed and self._position_matters():
            self.doubt = f"`{value.text}` is unquoted and could supply the command"
        self.flags.append(Flag(name, value, self.level, self._after_unknown))
        unknown = value.splits if value else takes_value is None
        self._after_unknown = unknown and self.grammar.program.style != "argparse"

    def _position_matters(self) -> bool:
        runs = self.level.entry.runs
        return bool(self._branches or self._skipping or (runs and isinstance(runs.after, int)))
