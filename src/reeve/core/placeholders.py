"""The shape of the word that stands in for a secret."""

import re

PLACEHOLDER = re.compile(r"REEVE_SECRET_([a-z0-9]+)_[0-9a-f]{12}")


def placeholders_in(text: str) -> tuple[str, ...]:
    """Each placeholder once, in order of appearance."""
    return tuple(dict.fromkeys(match[0] for match in PLACEHOLDER.finditer(text)))
