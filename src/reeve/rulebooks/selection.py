"""The rulebooks that one profile includes, as they are at each moment."""

import hashlib
from collections.abc import Sequence
from fnmatch import fnmatchcase

import msgspec
from msgspec import Struct, structs

from reeve.core.config import Profile
from reeve.core.errors import ReeveError
from reeve.core.tomlfile import nearest
from reeve.rulebooks.rulebook import TAG_PREFIX, Edition, Entry, Heading
from reeve.rulebooks.shelf import Shelf, Unreadable
from reeve.warden.rules import Rule
from reeve.warden.warden import Judgement


class InForce(Struct, frozen=True):
    rules: tuple[Rule, ...]
    digest: str  # empty if there are none

    def signed(self, judgement: Judgement) -> Judgement:
        """The judgement, with a policy digest that covers these rules too."""
        if not self.digest:
            return judgement
        policy = hashlib.sha256(f"{judgement.verdict.policy}:{self.digest}".encode()).hexdigest()[:32]
        return structs.replace(judgement, verdict=structs.replace(judgement.verdict, policy=policy))


def includes(profile: Profile, entry: Entry) -> bool:
    """An unreadable rulebook might have any tag, so only its URI can keep it out."""
    tags = entry.heading.tags if entry.heading else ()
    might = entry.heading is None and any(pattern.startswith(TAG_PREFIX) for pattern in profile.rulebooks_include)
    wanted = might or _matches(profile.rulebooks_include, entry.uri, tags)
    return wanted and not _matches(profile.rulebooks_exclude, entry.uri, tags)


def _matches(patterns: Sequence[str], uri: str, tags: Sequence[str]) -> bool:
    labels = [f"{TAG_PREFIX}{tag}" for tag in tags]
    return any(
        fnmatchcase(name.casefold(), pattern.casefold())
        for pattern in patterns
        for name in (labels if pattern.casefold().startswith(TAG_PREFIX) else [uri])
    )


class Selection:
    """Each look costs one query, and the rulebooks are read again only after a change."""

    def __init__(self, shelf: Shelf, profile: Profile) -> None:
        self._shelf, self._profile = shelf, profile
        self._serial = 0
        self._entries: list[Entry] = []
        self._in_force: InForce | None = None

    def headings(self) -> list[Heading]:
        return [entry.heading for entry in self._current() if entry.heading]

    def edition(self, uri: str) -> Edition:
        if uri not in (uris := [entry.uri for entry in self._current()]):
            raise ReeveError("not_found", f"This thread has no rulebook {uri!r}. {nearest(uri, uris)}")
        return self._shelf.edition(uri)

    def in_force(self) -> InForce:
        """A `ConfigError` if some of the rules cannot be read."""
        entries = self._current()
        self._in_force = self._in_force or _rules_of(entries)
        return self._in_force

    def _current(self) -> list[Entry]:
        if (serial := self._shelf.serial()) != self._serial:
            self._entries = [entry for entry in self._shelf.entries() if includes(self._profile, entry)]
            self._serial, self._in_force = serial, None
        return self._entries


def _rules_of(entries: Sequence[Entry]) -> InForce:
    """Each rule's name gains its rulebook's, so that a verdict says where to look."""
    rules = []
    for entry in entries:
        if entry.heading is None:
            raise Unreadable(entry.uri)
        rules += [structs.replace(rule, name=f"{entry.uri}: {rule.name}") for rule in entry.heading.rules]
    return InForce(tuple(rules), hashlib.sha256(msgspec.json.encode(rules)).hexdigest() if rules else "")
