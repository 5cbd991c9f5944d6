"""The shell grammar, shared by what judges a script and what restores secrets into it."""

from functools import cache

import tree_sitter
import tree_sitter_bash


@cache
def _language() -> tree_sitter.Language:
    return tree_sitter.Language(tree_sitter_bash.language())


def parse(script: bytes) -> tree_sitter.Node:
    return tree_sitter.Parser(_language()).parse(script).root_node
