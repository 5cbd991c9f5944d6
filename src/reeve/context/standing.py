"""What every agent is told, whichever sources its profile chooses."""

from collections.abc import Callable, Sequence

from reeve.context.workplace import Piece, Workplace
from reeve.rulebooks.rulebook import Heading

_RULEBOOK_CHARS = 40_000  # with many rulebooks, each description gets a share of this
_SHORTEST_DESCRIPTION = 100
_HOST_CHARS = 8000
_SANDBOXES = {
    "read-only": "write no file outside their temporary folder",
    "workspace-write": "write only in the workspace",
}


def hosts(place: Workplace) -> list[Piece]:
    """Groups come first, as they are what matters when a fleet is too large to list."""
    groups: dict[str, list[str]] = {}
    for name, entry in sorted(place.hosts.items()):
        for group in entry.groups:
            groups.setdefault(group, []).append(name)
    share = max(_HOST_CHARS // max(len(groups), 1), 80)
    pieces = [
        Piece(f"Group {group} ({len(names)}): {', '.join(names)}", share) for group, names in sorted(groups.items())
    ]
    if loose := sorted(name for name, entry in place.hosts.items() if not entry.groups):
        pieces.append(Piece(f"In no group ({len(loose)}): {', '.join(loose)}", _HOST_CHARS))
    return pieces and [
        Piece("Give a host or a group as a tool's `host`. Without it, a call acts on this machine."),
        *pieces,
    ]


def rulebooks(headings: Sequence[Heading]) -> list[Piece]:
    share = max(_RULEBOOK_CHARS // max(len(headings), 1), _SHORTEST_DESCRIPTION)
    pieces = [Piece(f"- {it.uri}: {' '.join(it.description.split())}", len(it.uri) + share) for it in headings]
    advice = "The team's procedures. Before work that one covers, read it with `read_rulebook`, and follow it."
    return pieces and [Piece(advice), *pieces]


def secrets(place: Workplace, grant: Callable[[str], str]) -> list[Piece]:
    return [Piece(f"Secret `{name}`: {grant(name)}") for name in place.profile.secrets]


def workplace(place: Workplace) -> list[Piece]:
    profile, pieces = place.profile, [Piece(f"Working directory: {place.cwd}", 5000)]
    if profile.read_only:
        pieces.append(Piece("This thread is read-only: every call but a read is denied."))
    if profile.sandbox != "off":
        reach = f"only {', '.join(profile.sandbox_network)}" if profile.sandbox_network else "no network address"
        pieces.append(Piece(f"Commands run in a sandbox. They can {_SANDBOXES[profile.sandbox]}, and reach {reach}."))
    if in_container(place):
        pieces.append(Piece(f"The sandbox is a container, with the programs of the image {profile.sandbox_image}."))
    return pieces


def in_container(place: Workplace) -> bool:
    return place.profile.sandbox != "off" and place.profile.sandbox_runtime != "bubblewrap"
