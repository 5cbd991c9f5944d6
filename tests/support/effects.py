"""Classifying commands in a fixed scene. Nothing here runs one."""

import tomllib

from reeve.core.actions import Place, worst
from reeve.warden.effects import Scene, analyse
from reeve.warden.effects.catalogue import TABLES

PASSWORD = "-".join(["not", "a", "real", "password"])
SCENE = Scene(
    place=Place(cwd="/srv/app"),
    env={"HOME": "/home/ops", "PATH": "/usr/bin:/bin", "DB_PASSWORD": PASSWORD, "DB_URL": f"pg://a:{PASSWORD}@db"},
    secret_variables=frozenset({"DB_PASSWORD", "GITHUB_TOKEN"}),
)
ENTRIES = [
    (name, entry) for path in sorted(TABLES.glob("*.toml")) for name, entry in tomllib.loads(path.read_text()).items()
]
EXAMPLES = [
    (effect, command)
    for _, entry in ENTRIES
    for effect, commands in entry.get("examples", {}).items()
    for command in commands
]


def parts(script, **options):
    return analyse(script, SCENE, **options)


def effect(script, **options):
    return worst(part.effect for part in parts(script, **options))
