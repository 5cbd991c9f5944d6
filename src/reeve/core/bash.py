"""The shell grammar, shared by what judges a script and what restores secrets into it."""

from functools import cache

import tree_sitter
import tree_sitter_bash

MAX_BYTES = 128 << 10
MAX_OPERATORS = 4000  # tree-sitter takes quadratic time over runs of them


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def is_too_large(script: bytes) -> bool:
    """Whether parsing it could take long. Ask before `parse`."""
    return len(script) > MAX_BYTES or sum(map(script.count, b"$<>|&()")) > MAX_OPERATORS


def parse(script: bytes) -> tree_sitter.Node:
    return tree_sitter.Parser(_language()).parse(script).root_node
