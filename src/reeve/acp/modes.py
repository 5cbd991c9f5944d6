"""An editor's modes, each a name for a turn's `read_only` and `allow`."""

from msgspec import Struct

from reeve.acp.editor import Json
from reeve.core.config import Level, Profile
from reeve.core.errors import ConfigError
from reeve.core.text import shorten


class Mode(Struct, frozen=True):
    id: str
    name: str
    description: str
    allow: Level | None  # None: nothing but reads, even with an approval

    @property
    def options(self) -> Json:
        return {"read_only": self.allow is None, "allow": self.allow or "read"}


MODES = (
    Mode("read-only", "Read only", "Reads run, and everything else is denied.", None),
    Mode("ask", "Ask for changes", "Reads run, and everything else asks.", "read"),
    Mode("allow-changes", "Allow changes", "Changes run too. Opaque and destructive calls ask.", "change"),
    Mode("allow-opaque", "Allow scripts", "What Reeve cannot analyse runs too. Destructive calls ask.", "opaque"),
)


def mode_of(profile: Profile) -> Mode:
    return next(mode for mode in MODES if mode.allow == (None if profile.read_only else profile.allow))


def mode_named(mode_id: str) -> Mode:
    for mode in MODES:
        if mode.id == mode_id:
            return mode
    raise ConfigError(f"There is no mode {shorten(mode_id, 80)!r}. Choose from {', '.join(it.id for it in MODES)}.")


def menu(current: Mode) -> Json:
    offered = [{"id": mode.id, "name": mode.name, "description": mode.description} for mode in MODES]
    return {"currentModeId": current.id, "availableModes": offered}
