"""Identifiers: short enough to type, and safe as a file name or a provider's call id."""

import os
from typing import Literal


def new_id(kind: Literal["th", "turn", "call", "ask", "rule", "blob"]) -> str:
    # A call id names a spool that every home on the machine could reach, and nobody types one.
    return f"{kind}_{os.urandom(10 if kind in ('call', 'blob') else 6).hex()}"
