"""From the pieces of one written word to the words that a program gets: braces, `~` and splitting."""

import re
from collections.abc import Iterator

from msgspec import Struct, structs

from reeve.warden.effects.scope import Scope
from reeve.warden.effects.word import Origin, Word, joined

MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{(?:([^{},]*,[^{}]*)|(-?\d{1,9})\.\.(-?\d{1,9})|(\w\.\.\w|[-\d]+\.\.[-\d]+\.\.[-\d]+))\}")
_TILDE = re.compile(r"(\w+=)?~(\+?)(?=/|$)")


class Expansion(Struct, frozen=True):
    """A piece that was quoted or expanded, and so has no braces or `~` of its own."""

    words: tuple[Word, ...]  # several for an array
    quoted: bool


Piece = str | Expansion


def fields(pieces: list[Piece], scope: Scope) -> list[Word]:
    if any(isinstance(piece, str) and "{" in piece for piece in pieces):
        return [word for variant in _braces(pieces) for word in _split(_tilde(variant, scope), scope)]
    return list(_split(_tilde(pieces, scope), scope))


def whole(pieces: list[Piece], scope: Scope) -> Word:
    """The pieces as one word, as in an assignment."""
    return joined([Word(p) if isinstance(p, str) else joined(p.words) for p in _tilde(pieces, scope)], "")


def _tilde(pieces: list[Piece], scope: Scope) -> list[Piece]:
    first = pieces[0] if pieces else None
    if not isinstance(first, str) or not (tilde := _TILDE.match(first)):
        return pieces
    home = Expansion(scope.lookup("PWD" if tilde[2] else "HOME"), quoted=True)
    return [tilde[1] or "", home, first[tilde.end() :], *pieces[1:]]


def _braces(pieces: list[Piece]) -> list[list[Piece]]:
    # NUL cannot occur in a script, so it can mark where the other pieces stand.
    template = "".join(piece if isinstance(piece, str) else f"\0{index}\0" for index, piece in enumerate(pieces))
    done: list[str] = []
    waiting = [template]
    while waiting:
        text = waiting.pop()
        if not (braces := _BRACES.search(text)):
            done.append(text)
            continue
        choices = _choices(braces)
        if not choices or len(done) + len(waiting) + len(choices) > MAX_ALTERNATIVES:
            words = [Word(p) if isinstance(p, str) else joined(p.words) for p in pieces]
            word = structs.replace(joined(words, ""), origin=Origin.COMPUTED)
            return [
                [Expansion((structs.replace(word, loose=word.loose or ",-" in template or "{-" in template),), True)]
            ]
        waiting += [text[: braces.start()] + choice + text[braces.end() :] for choice in reversed(choices)]
    return [
        [pieces[int(part)] if index % 2 else part for index, part in enumerate(text.split("\0")) if part]
        for text in dict.fromkeys(done)
    ]


def _choices(braces: re.Match[str]) -> list[str]:
    if braces[1]:
        return braces[1].split(",")
    if braces[4]:
        return []
    first, last = int(braces[2]), int(braces[3])
    width = len(braces[2]) if braces[2].startswith("0") else 0
    step = 1 if first <= last else -1
    return [str(number).zfill(width) for number in range(first, last + step, step)[: MAX_ALTERNATIVES + 1]]


def _split(pieces: list[Piece], scope: Scope) -> Iterator[Word]:
    current: list[Word] = []
    for piece in pieces:
        chunks = [Word(piece)] if isinstance(piece, str) else _chunks(piece, scope)
        for index, chunk in enumerate(chunks):
            if index and current:
                yield joined(current, "")
                current = []
            if chunk:
                current.append(chunk)
    if current:
        yield joined(current, "")


def _chunks(expansion: Expansion, scope: Scope) -> list[Word | None]:
    """An expansion cut where words break. None is a cut with nothing beside it."""
    if expansion.quoted:
        return list(expansion.words)
    separators = scope.variables.get("IFS")
    chunks: list[Word | None] = []
    for word in expansion.words:
        if separators and (not separators[0].certain or set(word.text) & set(separators[0].text.strip())):
            word = structs.replace(word, origin=Origin.COMPUTED, wild=True, loose=True)
        if word.computed or not (word.text or word.certain):
            chunks.append(structs.replace(word, splits=word.wild))
        else:
            chunks += [word.with_text(text) if text else None for text in re.split(r"[ \t\n]+", word.text)]
    return chunks
