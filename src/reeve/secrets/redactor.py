"""Replacing secrets with placeholders, in a text or a stream."""

import hmac
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import re2
from msgspec import Struct, structs

from reeve.core.errors import ConfigError
from reeve.core.placeholders import PLACEHOLDER
from reeve.secrets.detect import detect
from reeve.secrets.encodings import from_base64
from reeve.secrets.known import Known
from reeve.secrets.privacy import PRIVACY_KINDS, Privacy
from reeve.secrets.spans import Span, anchored, to_bytes, to_text
from reeve.secrets.values import is_distinctive

# Text is judged a block at a time, with context on both sides. Where a block ends depends on the text alone, never on
# how it arrived, which is why every chunking gives the same output.
BLOCK = 1 << 20
CONTEXT = 64 << 10
MAX_LESSONS = 4000  # values that one text can teach; further ones are still hidden where they are detected
MAX_LESSON_BYTES = 16 << 10


class Secret(Struct, frozen=True):
    placeholder: str
    kind: str
    value: str  # exactly the text that was replaced
    derived_from: tuple[str, ...] = ()  # the placeholders of the other known values that it encodes or contains


class Redacted(Struct, frozen=True):
    text: str
    secrets: tuple[Secret, ...]


class Redactor:
    """Hides what it detects, and remembers it for the texts that follow."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._secrets: dict[str, Secret] = {}
        self._sources: dict[str, tuple[str, ...]] = {}
        self._known = Known()
        self._patterns: dict[str, str] = {}
        self._compiled: list[tuple[str, Any]] = []
        self._privacy: Privacy | None = None

    def configure(self, patterns: Mapping[str, str], privacy: Privacy | None) -> None:
        """Set the user's patterns (kind to RE2; group 1, if any, is the secret) and privacy mode."""
        if patterns != self._patterns:
            self._compiled = [(_secret_kind(kind), _compile(kind, pattern)) for kind, pattern in patterns.items()]
            self._patterns = dict(patterns)
        self._privacy = privacy

    def learn(self, value: str, kind: str, *, declared: bool = False) -> Secret:
        """Hide `value` from now on. Unless it is `declared`, a weak one is hidden only where it stands as a secret."""
        if kind in PRIVACY_KINDS and not declared:
            return self._name(value, kind)
        secret = self._secrets[value] = self._name(value, _secret_kind(kind))
        if declared or is_distinctive(to_bytes(value)):
            self._known.add(value, secret.kind, secret.placeholder)
        return secret

    def redact(self, text: str, *, before: str = "", after: str = "") -> Redacted:
        """`before` and `after` are searched but not returned. A secret that straddles an edge is replaced whole."""
        secrets: dict[str, Secret] = {}
        stream = Stream(self, before=before, secrets=secrets)
        redacted = stream.feed(text) + stream.finish(after=after)
        return Redacted(redacted, tuple(secrets.values()))

    def stream(self) -> "Stream":
        return Stream(self)

    def _name(self, value: str, kind: str) -> Secret:
        private = kind in PRIVACY_KINDS
        if not private and value in self._secrets:
            return self._secrets[value]
        # A password that equals the user's name must not show that by its digits.
        digest = hmac.digest(self._key, (b"private:" if private else b"secret:") + to_bytes(value), "sha256")
        return Secret(f"REEVE_SECRET_{kind}_{digest[:6].hex()}", kind, value)

    def _detect(self, data: bytes) -> Iterator[Span]:
        for kind, pattern in self._compiled:
            for match in pattern.finditer(data):
                start, end = match.span(1 if pattern.groups else 0)
                if start < end:
                    yield Span(start, end, kind)
        yield from detect(data)

    def _recognise(self, data: bytes) -> list[Span]:
        return self._known.find(data) + (self._privacy.find(data) if self._privacy else [])

    def _secret(self, data: bytes, group: list[Span], start: int, end: int) -> Secret:
        """The secret that stands for overlapping spans. It is private only if they all are."""
        widest = max(group, key=lambda span: (span.kind not in PRIVACY_KINDS, span.end - span.start))
        secret = self._name(to_text(data[start:end]), widest.kind)
        direct = {span.source for span in group if span.source}
        sources = direct.union(*(self._sources.get(source, ()) for source in direct)) - {secret.placeholder}
        if not sources:
            return secret
        derived_from = tuple(sorted(sources))
        if secret.value in self._secrets:
            self._sources[secret.placeholder] = derived_from
        return structs.replace(secret, derived_from=derived_from)


class Stream:
    """Redacts text that arrives in pieces, holding back at most a block and its context."""

    def __init__(self, redactor: Redactor, *, before: str = "", secrets: dict[str, Secret] | None = None) -> None:
        self._redactor = redactor
        self._secrets = secrets
        self._buffer = bytearray(to_bytes(before[-CONTEXT:]))
        self._done = len(self._buffer)  # what precedes this is context
        self._lessons = MAX_LESSONS
        self._unfinished = ""  # the kind of a secret that ran past the end of the last window

    def feed(self, text: str) -> str:
        parts = []
        for start in range(0, len(text), CONTEXT):
            self._buffer += to_bytes(text[start : start + CONTEXT])
            while len(self._buffer) > self._done + BLOCK + CONTEXT:
                cut = _whole(self._buffer, self._done + BLOCK)
                parts.append(self._release(cut, _whole(self._buffer, self._done + BLOCK + CONTEXT), more=True))
        return "".join(parts)

    def flush(self) -> str:
        """Release the complete lines now, for a live source that has gone quiet. Later text cannot inform them."""
        cut = self._buffer.rfind(b"\n") + 1
        return self._release(cut, cut) if cut > self._done else ""

    def finish(self, *, after: str = "") -> str:
        cut = len(self._buffer)
        self._buffer += to_bytes(after[:CONTEXT])
        return self._release(cut, len(self._buffer), last=True) if cut > self._done else ""

    def _release(self, cut: int, limit: int, *, more: bool = False, last: bool = False) -> str:
        """Redact up to `cut`, or to the end of a secret that crosses it, judging by the text up to `limit`."""
        data = bytes(self._buffer[:limit])
        parts, position = [], self._done
        spans, self._unfinished = self._spans(data, limit if more else -1), ""
        for start, end, group in _overlapping(spans):
            if end <= position or start >= cut:
                continue
            secret = self._redactor._secret(data, group, start, end)
            if self._secrets is not None:
                self._secrets[secret.placeholder] = secret
            parts += data[position:start], secret.placeholder.encode()
            position = end
            if more and end == limit:
                self._unfinished = secret.kind
        parts.append(data[position:cut])
        if not last:
            position = max(position, cut)
            dropped = _whole(data, max(0, position - CONTEXT))
            del self._buffer[:dropped]
            self._done = position - dropped
        else:
            self._done = len(self._buffer)
        return to_text(b"".join(parts))

    def _spans(self, data: bytes, open_end: int) -> list[Span]:
        placeholders = _placeholders(data)
        found = _clear_of(placeholders, self._redactor._detect(data))
        found = [span._replace(start=_whole(data, span.start), end=_whole(data, span.end)) for span in found]
        for span in found:
            if span.end != open_end and span.end - span.start <= MAX_LESSON_BYTES:
                self._teach(data[span.start : span.end], span)
        if self._unfinished and (rest := anchored(rb"""[^\s"']+""").match(data, self._done)):
            found = [span for span in found if span.end > rest.end()] + [Span(*rest.span(), self._unfinished)]
        return found + _clear_of(placeholders, self._redactor._recognise(data))

    def _teach(self, value: bytes, span: Span) -> None:
        text = to_text(value)
        if self._lessons <= 0:
            return
        self._lessons -= text not in self._redactor._secrets
        self._redactor.learn(text, span.kind)
        if span.encoded and (decoded := from_base64(value)) and not PLACEHOLDER.search(decoded):
            self._redactor.learn(decoded.strip(), span.kind)


def _secret_kind(name: str) -> str:
    """A kind that fits in a placeholder and cannot pass for one that is restored freely."""
    kind = name if name.isascii() and name.isalnum() and name.islower() else re.sub("[^a-z0-9]", "", name.lower())
    return f"{kind}secret" if kind in PRIVACY_KINDS or not kind else kind


def _compile(kind: str, pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(to_bytes(pattern), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ConfigError(
            f"The secret pattern `{kind}` is not valid: {reason}. Use RE2 syntax, without look-around."
        ) from None


def _whole(data: bytes | bytearray, position: int) -> int:
    """`position`, moved back to the start of the character that it falls in."""
    while position < len(data) and data[position] & 0xC0 == 0x80:
        position -= 1
    return position


def _placeholders(data: bytes) -> list[tuple[int, int]]:
    return [match.span() for match in anchored(PLACEHOLDER.pattern.encode()).finditer(data)]


def _clear_of(placeholders: list[tuple[int, int]], spans: Iterable[Span]) -> list[Span]:
    if not placeholders:
        return list(spans)
    ends = [end for _, end in placeholders]
    return [
        span
        for span in spans
        if (next_one := bisect_right(ends, span.start)) == len(ends) or placeholders[next_one][0] >= span.end
    ]


def _overlapping(spans: list[Span]) -> Iterator[tuple[int, int, list[Span]]]:
    group: list[Span] = []
    end = 0
    for span in sorted(spans, key=lambda span: span.start):
        if group and span.start >= end:
            yield group[0].start, end, group
            group = []
        group.append(span)
        end = max(end, span.end)
    if group:
        yield group[0].start, end, group
