"""The parts found so far, and the limits on finding more."""

import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from reeve.core.actions import Part
from reeve.core.placeholders import placeholders_in
from reeve.core.text import shorten
from reeve.warden.effects import paths
from reeve.warden.effects.finding import Finding
from reeve.warden.effects.invocation import Invocation
from reeve.warden.effects.scope import Scope
from reeve.warden.effects.table import Program
from reeve.warden.effects.word import UNKNOWN, Stream, Word, credentials_in, secrets_in

MAX_DEPTH = 32
MAX_COMMANDS = 2000
MAX_EXPANDED = 1 << 20
_PLAIN = re.compile(r"[^\s'\"|&;<>()]+")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_ADDS_DASH = re.compile(r"(?<![\w\]-])--?[a-zA-Z]")
_REASONS = {"read": "only reads", "change": "makes a change", "opaque": "does what its text does not show"}


class TooLarge(Exception):
    """The script takes more work to follow than any real one does."""


class Command(Struct, frozen=True):
    """A simple command, ready to be looked up."""

    text: str
    words: list[Word]
    scope: Scope
    stdin: Stream = UNKNOWN
    around: Finding | None = None  # what its redirections and assignments do


def spelled(words: list[Word]) -> str:
    """Words as a person would type them."""
    return " ".join(
        word.text if word.computed or _PLAIN.fullmatch(word.text) else "'" + word.text.replace("'", r"'\''") + "'"
        for word in words
    )


class Record:
    def __init__(self, declared: Mapping[str, Program]) -> None:
        self.declared = declared
        self.parts: list[Part] = []
        self.depth = 0
        self._commands = self._expanded = 0

    def spend(self, *, commands: int = 0, characters: int = 0) -> None:
        self._commands += commands
        self._expanded += characters
        if self._commands > MAX_COMMANDS or self._expanded > MAX_EXPANDED:
            raise TooLarge

    def opaque(self, text: str, scope: Scope, why: str) -> None:
        """Record text that could not be followed. Any of its words may be a file, and any secret may reach it."""
        words = [Word(word) for word in _PLAIN.findall(text)[:256]]
        variables = [value for name in _VARIABLE.findall(text) for value in scope.lookup(name) if value.secrets]
        whole = Word("", secrets=placeholders_in(text))
        self.add(Command(text, [whole], scope), Finding("opaque", why, mentions=words + variables))

    def add(self, command: Command, finding: Finding, call: Invocation | None = None) -> Stream:
        """Record a part, and say what it prints."""
        self.spend(commands=1)
        if command.around:
            finding.absorb(command.around)
        scope, words, stdin = command.scope, command.words, command.stdin
        network = call is not None and call.level.network
        reads = _files(finding.reads, paths.named_file, scope, network)
        writes = _files(finding.writes, str, scope, network)
        binds = _files(finding.binds, paths.bound_file, scope, network)
        mentions = _files(finding.mentions, paths.possible_file, scope, network)
        sources: list[Word | Stream] = [*words, stdin, *finding.reads, *finding.writes, *finding.mentions]
        sources += scope.exported_words()
        secrets = secrets_in(sources)
        passes = finding.output in ("lines", "transformed")
        credentials = (credentials_in(sources) or _credentials_file(stdin, reads, scope)) if passes else ""
        cautions = finding.cautions
        if credentials and finding.output == "transformed":
            cautions.append(f"transforms {credentials} in a way that redaction could not follow")
        if network and finding.effect == "read" and _sends_computed(command, call):
            cautions.append("sends text that is computed at run time to a network address")
        local = not scope.contained
        self.parts.append(
            Part(
                text=command.text,
                effect=finding.effect,
                why=_why(finding, writes, call),
                place=scope.place,
                program=words[0].text.rpartition("/")[2] if words else "",
                verb=tuple(call.verb) if call else (),
                args=tuple(word.text for word in words[1:]),
                computed=frozenset(index for index, word in enumerate(words[1:]) if word.computed),
                assignments=scope.assignments() if scope.variables else {},
                looped=scope.looped,
                paths=_once(reads + writes + binds + mentions) if local else (),
                writes=_once(writes) if local else (),
                binds=_once(binds) if local else (),
                secrets=_once(secrets),
                cautions=_once(cautions),
            )
        )
        if finding.output == "secrets":
            return Stream(secrets=secrets, credentials=f"the output of `{shorten(command.text, 60)}`")
        names = finding.output == "names" or (passes and stdin.names and not reads)
        # A format or a substitution can put a dash in front of a name.
        names = names and not any(_ADDS_DASH.search(w.text) for w in words if not (w.computed or w.text[:1] == "-"))
        return Stream(names=names, secrets=secrets, credentials=credentials)


def _once(items: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items)) if items else ()


def _files(words: list[Word], name: Callable[[str], str], scope: Scope, network: bool) -> list[str]:
    files = []
    for word in words:
        text = name(word.text)
        if text and not (paths.is_sink(text) or "://" in text or (network and paths.is_remote(text))):
            files.append(paths.resolve(text, scope.place.cwd))
    return files


def _credentials_file(stdin: Stream, reads: list[str], scope: Scope) -> str:
    files = reads + _files([stdin.file] if stdin.file else [], str, scope, False)
    return next((path for path in files if paths.holds_credentials(path)), "")


def _sends_computed(command: Command, call: Invocation | None) -> bool:
    fed = command.stdin.file or (command.stdin.piped and not (command.stdin.text and command.stdin.text.certain))
    reads_input = call is not None and "stdin" in call.level.entry.reads
    # A secret variable is computed too, but `secrets` reports it.
    return bool(fed and reads_input) or any(word.computed and not word.secrets for word in command.words)


def _why(finding: Finding, writes: list[str], call: Invocation | None) -> str:
    targets = writes
    if finding.effect == "destroy":
        targets = writes or [word.text for word in (call.operands if call else ())]
    elif finding.why != "writes":
        return finding.why or _REASONS[finding.effect]
    why = finding.why or "deletes data or resources for good"
    more = f" and {len(targets) - 8} more" if len(targets) > 8 else ""
    return f"{why}: {shorten(', '.join(targets[:8]), 400)}{more}" if any(targets) else why
