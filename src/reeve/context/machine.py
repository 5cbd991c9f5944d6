"""The machine that commands start on: its system, its programs, and what they are aimed at. Nothing is run."""

import os
import platform
import re
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from reeve.context.standing import in_container
from reeve.context.workplace import Piece, Workplace
from reeve.core.actions import Part, Place
from reeve.warden.context import ContextKey, Contexts

_TARGETS: dict[ContextKey, str] = {
    "kube": "Kubernetes context",
    "namespace": "Kubernetes namespace",
    "aws": "AWS profile",
    "gcloud": "Google Cloud project_id",  # spelt as privacy mode knows it
    "terraform": "Terraform workspace",
}


def environment(place: Workplace) -> list[Piece]:
    system = os.uname()
    name = f"macOS {platform.mac_ver()[0]}" if system.sysname == "Darwin" else system.sysname
    with suppress(OSError):
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    lines = [f"System: {name} ({system.sysname} {system.release}, {system.machine})", f"User: {place.user}"]
    if not place.profile.privacy:
        lines.append(f"Machine: {system.nodename}")
    if names := sorted(name for name in place.env if not re.fullmatch("|".join(_known()["dull_variables"]), name)):
        lines.append(f"Variables that are set: {', '.join(names)}")
    return [Piece(line) for line in lines]


def tools(place: Workplace) -> list[Piece]:
    if in_container(place):
        return []
    wanted, found = set(_known()["tools"]), set[str]()
    for folder in dict.fromkeys(place.search_path):
        with suppress(OSError):
            found |= {
                name for name in wanted.intersection(os.listdir(folder)) if os.access(f"{folder}/{name}", os.X_OK)
            }
    return [Piece(f"Installed here, among others: {', '.join(sorted(found))}")] if found else []


def target(place: Workplace) -> list[Piece]:
    """As Warden finds it for a command that names none."""
    contexts = Contexts([Part(text="", effect="read", place=Place(cwd=place.cwd))], place.env)
    values = {label: contexts.get(0, key) for key, label in _TARGETS.items()}
    return [Piece(f"{label}: {value or '(unknown)'}", 300) for label, value in values.items() if value != ""]


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
