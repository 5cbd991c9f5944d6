"""The word lists in vocabulary.txt."""

from functools import cache
from pathlib import Path


@cache
def vocabulary(heading: str) -> frozenset[str]:
    text = Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8")
    section = text[text.index(f"\n[{heading}]") :].split("\n\n")[0]
    return frozenset(word for line in section.splitlines()[2:] for word in line.split())
