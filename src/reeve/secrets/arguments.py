"""A script with its arguments left out, for what privacy mode shows and exports."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from reeve.core.bash import is_too_large, parse
from reeve.core.placeholders import PLACEHOLDER
from reeve.secrets.spans import anchored, to_bytes
from reeve.secrets.vocabulary import vocabulary

_WRAPPERS = frozenset({"sudo", "doas", "env", "time", "nohup", "nice", "exec", "command", "xargs"})
_VERB_GROUPS = frozenset({"compose", "container", "image", "volume", "network", "system", "state", "repo", "kv"})
_VERBS_BEFORE_A_NAME = frozenset({"logs", "exec", "attach", "cp", "run", "debug", "drain", "cordon", "uncordon", "api"})


def without_arguments(script: str) -> str:
    source = to_bytes(script)
    if is_too_large(source):
        return "…"
    parts: list[str] = []
    position = 0
    for start, end, shown in _outline(parse(source)):
        gap = anchored(rb"[^\s\\]+").sub("…".encode(), source[position:start]).decode()
        parts += gap, shown
        position = max(position, end)
    return re.sub(r"…(?:(?:[ \t]|\\\n)*+…)+", "…", "".join(parts))


def _outline(root: Node) -> Iterator[tuple[int, int, str]]:
    """Each token of the script in order, with what is shown for it."""
    kept: set[int] = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type == "command":
            kept.update(word.id for word in _program_words(node))
        if node.id in kept or node.type == "file_descriptor" or not node.is_named:
            yield node.start_byte, node.end_byte, (node.text or b"").decode(errors="replace")
        elif node.children and node.type not in vocabulary("one word"):
            stack += reversed(node.children)
        elif node.end_byte > node.start_byte and node is not root:
            yield node.start_byte, node.end_byte, "…"


def _program_words(command: Node) -> Iterator[Node]:
    name = command.child_by_field_name("name")
    verbs = -1  # while the program is still to come
    for word in [name, *command.children_by_field_name("argument")] if name else []:
        text = (word.text or b"").decode(errors="replace")
        if not verbs or PLACEHOLDER.search(text):
            return
        if not re.fullmatch(r"\w[\w.+-]*|/(usr/)?s?bin/[\w.+-]+" if verbs < 0 else "[a-z][a-z0-9-]*", text):
            return
        yield word
        if verbs < 0:
            verbs = -1 if text in _WRAPPERS else _verb_count(text.rpartition("/")[2])
        elif text in _VERBS_BEFORE_A_NAME:
            return
        elif text not in _VERB_GROUPS:
            verbs -= 1


def _verb_count(program: str) -> int:
    """How many leading arguments name what a program does, rather than what it does it to."""
    return 2 if program in vocabulary("two verbs") else int(program in vocabulary("one verb"))
