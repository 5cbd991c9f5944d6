"""Reading words from the source text.

tree-sitter finds a script's structure well, but cuts and joins words wrongly without reporting an error. So words are
read here by the shell's own rules, and whatever those rules make of the text overrides the tree.
"""

import re
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct, structs

from reeve.core.placeholders import placeholders_in
from reeve.warden.effects.fields import Expansion, Piece, fields, whole
from reeve.warden.effects.record import MAX_DEPTH, Record, TooLarge
from reeve.warden.effects.scope import Scope, Value, steers
from reeve.warden.effects.word import NAMES, Origin, Stream, Word, any_of, joined

_BARE = re.compile(rb"[^\s'\"\\$`;&|<>()]+")
_SIMPLE_WORD = re.compile(  # most words need no expansion at all
    rb"""(?:((?:(?!REEVE)[\w./=:,@%+*-])+)|'((?:(?!REEVE)[^'])*)'|"((?:(?!REEVE)[^"$`\\])*)")(?= |\Z)"""
)
_IN_QUOTES = re.compile(rb'[^"\\$`]+')
_IN_DOCUMENT = re.compile(rb"[^\\$`]+")
_IN_BRACES = re.compile(rb"[^'\"\\$`}<>]+")
_BLANK = re.compile(rb"(?:[ \t\r]|\\\n)+")
_COMMENT = re.compile(rb"#[^\n]*")
_SINGLE = re.compile(rb"'([^']*)'")
_ANSI = re.compile(rb"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_BACKTICKS = re.compile(rb"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_VARIABLE = re.compile(rb"\$([A-Za-z_]\w*|[\d@*#?$!-])")
_PARAMETER = re.compile(rb"\$\{([#!]?)([A-Za-z_]\w*|\d+|[@*#?$!-])(?:\[([\w@*$ +-]*)\])?(:?[-=?+]|[:#%/^,@]|(?=\}))")
_ASSIGNMENT = re.compile(rb"([A-Za-z_]\w*)(\[[\w$\"'.-]*\]\+?|\+)?=")
_ARITHMETIC_TARGET = re.compile(r"\b([A-Za-z_]\w*)\s*(?:\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=))|(?:\+\+|--)\s*(\w+)")
DECLARATIONS = frozenset({"export", "declare", "typeset", "local", "readonly"})
# Arithmetic evaluates subscripts, so this runs a command even from inside single quotes.
HIDDEN_SUBSTITUTION = re.compile(r"\w\[[^\[\]]*(?:\$\(|`)")


class Unreadable(Exception):
    """The text at `position` is not a word."""

    def __init__(self, position: int) -> None:
        self.position = position


class Shell(Protocol):
    source: bytes
    record: Record

    def substitute(self, position: int, scope: Scope) -> tuple[Stream, int]:
        """Walk the `$(`, `<(` or `>(` at `position`, and give its output and its end."""

    def nested(self, text: str, scope: Scope) -> Stream: ...


class Assignment(Struct, frozen=True):
    name: str
    value: Value


class Scanner:
    def __init__(self, shell: Shell, scope: Scope, start: int, end: int) -> None:
        self._shell, self._source, self._scope = shell, shell.source, scope
        self._at, self._end = start, end

    def command(self, words: list[Word], assignments: list[Assignment]) -> None:
        """Add the words of a simple command, or of a stretch of one between redirections."""
        while self._skip_blanks():
            may_assign = not words or words[0].text in DECLARATIONS
            if may_assign and (target := self._match(_ASSIGNMENT)):
                assignments.append(self._assignment(target, assignments))
            else:
                words += self._fields()

    def words(self) -> list[Word]:
        found: list[Word] = []
        while self._skip_blanks():
            found += self._fields()
        return found

    def target(self) -> Word:
        """The word after a redirection's operator."""
        self._skip_blanks()
        return whole(self._word(), self._scope)

    def condition(self) -> list[Word]:
        """The words of `[[ ]]` or of a case pattern, where operators are not the shell's."""
        found = []
        while self._skip_blanks():
            if self._peek(1) in b"\n&|<>()" and self._peek(2) not in (b"<(", b">("):
                self._at += 1
            else:
                found.append(whole(self._word(), self._scope))
        return found

    def document(self) -> Word:
        """The body of a here-document that is not quoted."""
        return whole(self._until(b"", _IN_DOCUMENT, b"$`\\"), self._scope)

    def arithmetic(self) -> Word:
        text = self.document()
        for match in _ARITHMETIC_TARGET.finditer(text.text):
            self._set(match[1] or match[2], NAMES.word(f"${match[1] or match[2]}"))
        if HIDDEN_SUBSTITUTION.search(text.text):
            raise Unreadable(self._end)
        return text

    def _peek(self, length: int) -> bytes:
        return self._source[self._at : min(self._at + length, self._end)]

    def _match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if match := pattern.match(self._source, self._at, self._end):
            self._at = match.end()
        return match

    def _expect(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        if match := self._match(pattern):
            return match
        raise Unreadable(self._at)

    def _since(self, start: int) -> str:
        return _text(self._source[start : self._at])

    def _skip_blanks(self) -> bool:
        self._match(_BLANK)
        return self._at < self._end

    def _fields(self) -> list[Word]:
        if simple := self._match(_SIMPLE_WORD):
            return [Word(_text(simple[simple.lastindex or 0]))]
        words = fields(self._word(), self._scope)
        self._shell.record.spend(characters=sum(len(word.text) + 16 for word in words[1:]))
        return words

    def _set(self, name: str, value: Word) -> None:
        if steers(name, (value,)):
            raise Unreadable(self._end)
        self._scope.assign(name, (value,))

    def _assignment(self, target: re.Match[bytes], earlier: list[Assignment]) -> Assignment:
        name, outer = target[1].decode(), self._scope
        if earlier:  # each assignment sees those before it, though the command's words do not
            self._scope = outer.fork()
            self._scope.variables |= {assignment.name: assignment.value for assignment in earlier}
        if self._peek(1) == b"(":
            value = self._array()
        else:
            value = (whole(self._word(), self._scope) if self._peek(1).strip() else Word(""),)
        if target[2]:
            value = (any_of(self._scope.lookup(name) + value, f"${name}"),)
        self._scope = outer
        return Assignment(name, value)

    def _array(self) -> Value:
        self._at += 1
        items: list[Word] = []
        while self._skip_blanks() and self._peek(1) != b")":
            if self._peek(1) == b"\n":
                self._at += 1
            elif not self._match(_COMMENT):
                items += self._fields()
        self._at += 1
        return tuple(items)

    def _word(self) -> list[Piece]:
        start, pieces = self._at, list[Piece]()
        while self._at < self._end:
            if bare := self._match(_BARE):
                text = _text(bare[0])
                secrets = placeholders_in(text) if "REEVE_SECRET_" in text else ()
                pieces += [text, Expansion((Word("", secrets=secrets),), True)] if secrets else [text]
            elif not self._special(pieces):
                break
        if self._at == start:
            raise Unreadable(start)
        return pieces

    def _special(self, pieces: list[Piece]) -> bool:
        """Add the quoted or expanded piece that starts here, if one does."""
        pair = self._peek(2)
        if pair[:1] == b"'":
            pieces.append(_literal(self._expect(_SINGLE)[1]))
        elif pair[:1] == b'"' or pair == b'$"':
            self._at += pair.index(b'"') + 1
            pieces += self._until(b'"', _IN_QUOTES, b'$`\\"') or [_literal(b"")]
        elif pair == b"$'":
            pieces.append(self._ansi())
        elif pair[:1] == b"\\":
            escaped = pair[1:] if pair.isascii() else b""
            self._at += 1 + len(escaped)
            pieces += [] if escaped == b"\n" else [_literal(escaped)]
        elif pair in (b"<(", b">("):
            stream, self._at = self._shell.substitute(self._at, self._scope)
            pipe = Word("/dev/fd/63", secrets=stream.secrets, credentials=stream.credentials)
            pieces.append(Expansion((pipe,), True))
        elif pair[:1] in (b"$", b"`"):
            pieces.append(Expansion(self._expansion(), False))
        else:
            return False
        return True

    def _until(self, closer: bytes, plain: re.Pattern[bytes], escapable: bytes) -> list[Piece]:
        pieces: list[Piece] = []
        while (pair := self._peek(2))[:1] != closer:
            if pair[:1] in (b"$", b"`"):
                pieces.append(Expansion(self._expansion(), True))
            elif pair[:1] != b"\\":
                pieces.append(_literal(self._expect(plain)[0]))
            elif pair[1:] == b"\n":
                self._at += 2
            else:
                escapes = len(pair) == 2 and pair[1:] in escapable
                pieces.append(_literal(pair[1:] if escapes else b"\\"))
                self._at += 1 + escapes
        self._at += len(closer)
        return pieces

    def _ansi(self) -> Expansion:
        body = self._expect(_ANSI)[1]
        if re.search(rb"\\[^nt\\']", body):
            return Expansion((Word(_text(body), Origin.COMPUTED, True, not body[:1].isalnum()),), True)
        return _literal(re.sub(rb"\\(.)", lambda escape: {b"n": b"\n", b"t": b"\t"}.get(escape[1], escape[1]), body))

    def _expansion(self) -> Value:
        record = self._shell.record
        if record.depth >= 2 * MAX_DEPTH:
            raise TooLarge
        record.depth += 1
        try:
            value = self._expand()
        finally:
            record.depth -= 1
        record.spend(characters=sum(len(word.text) + 1 for word in value))
        return tuple(word if word.origin else structs.replace(word, origin=Origin.VARIABLE) for word in value)

    def _expand(self) -> Value:
        start = self._at
        if variable := self._match(_VARIABLE):
            value = self._scope.lookup(variable[1].decode())
            return value if variable[1] == b"@" else (joined(value if variable[1] == b"*" else value[:1]),)
        if self._peek(1) == b"`":
            text = re.sub(rb"\\([`$\\])", rb"\1", self._expect(_BACKTICKS)[1])
            return (_printed(self._shell.nested(_text(text), self._scope.fork()), self._since(start)),)
        if self._peek(2) == b"$(":
            stream, self._at = self._shell.substitute(start, self._scope)
            return (_printed(stream, self._since(start)),)
        if self._peek(2) in (b"${", b"$[") or self._peek(3) == b"$\\\n":
            return self._parameter(self._expect(_PARAMETER), lambda: self._since(start))
        self._at += 1
        return (Word("$"),)

    def _parameter(self, head: re.Match[bytes], shown: Callable[[], str]) -> Value:
        prefix, name, index, operator = (_text(group or b"") for group in head.groups())
        argument = self._argument()
        value = self._scope.lookup(name)
        every = index in ("@", "*") or name in ("@", "*")
        if operator == "@" or (prefix == "!" and not every):
            raise Unreadable(self._at)  # these can run a prompt string, or reach any variable
        if prefix:
            return (NAMES.word(shown()),)
        if not operator and every:
            return (joined(value),) if "*" in (index, name) else value
        current = any_of(value, shown()) if index or every else joined(value[:1])
        if not operator:
            return (current,)
        if operator[-1] in "-=?+":
            chosen = _choose(operator, current, argument, shown())
            if operator[-1] == "=":
                self._set(name, chosen)
            return (chosen,)
        if current.credentials:
            self._shell.record.opaque(shown(), self._scope, f"cuts up {current.credentials}")
        result = any_of([current, argument] if operator == "/" else [current], shown())
        uncovers_dash = operator in "#:/" and current.certain and "-" in current.text
        return (structs.replace(result, wild=True, loose=True) if uncovers_dash else result,)

    def _argument(self) -> Word:
        """The rest of `${name:-argument}`."""
        pieces: list[Piece] = []
        while self._peek(1) != b"}":
            if plain := self._match(_IN_BRACES):
                pieces.append(_text(plain[0]))
            elif self._peek(1) == b"'" and re.match(rb"'[^']*[$`]", self._peek(4096)):
                raise Unreadable(self._at)  # inside double quotes, these single quotes would protect nothing
            elif self._at >= self._end:
                raise Unreadable(self._at)
            elif not self._special(pieces):
                pieces.append(_text(self._peek(1)))
                self._at += 1
        self._at += 1
        return whole(pieces, self._scope)


def _choose(operator: str, current: Word, argument: Word, shown: str) -> Word:
    if current.computed:
        return any_of([current, argument], shown)
    missing = current.origin is Origin.UNSET or (operator[0] == ":" and not current.text)
    if operator[-1] == "+":
        return Word("") if missing else argument
    if operator[-1] == "?":  # the shell stops there, so the word is never empty
        return Word(shown, Origin.COMPUTED) if missing else current
    return argument if missing else current


def _printed(stream: Stream, shown: str) -> Word:
    if stream.text and stream.text.certain:
        return structs.replace(stream.text, text=stream.text.text.rstrip("\n"), secrets=stream.secrets)
    return stream.word(shown)


def _literal(raw: bytes) -> Expansion:
    text = _text(raw)
    return Expansion((Word(text, secrets=placeholders_in(text) if "REEVE_SECRET_" in text else ()),), True)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
