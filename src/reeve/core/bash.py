"""The shell grammar, shared by what judges a script and what restores secrets into it."""

import re
from functools import cache

import tree_sitter

MAX_BYTES = 128 << 10
MAX_OPERATORS = 4000  # tree-sitter takes quadratic time over runs of them
# In a brace range, tree-sitter-bash passes any code point to C's `isdigit`, which then reads outside its table.
CRASHES_PARSER = re.compile(rb"(\{[\d.]*+)([\x80-\xff]+)")


@cache
def _language() -> tree_sitter.Language:
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def is_too_large(script: bytes) -> bool:
    """Whether parsing it could take long. Ask before `parse`."""
    return len(script) > MAX_BYTES or sum(map(script.count, b"$<>|&()")) > MAX_OPERATORS


def parse(script: bytes) -> tree_sitter.Node:
    safe = CRASHES_PARSER.sub(lambda found: found[1] + b"_" * len(found[2]), script)
    return tree_sitter.Parser(_language()).parse(safe).root_node
