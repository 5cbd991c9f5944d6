"""A forgiving outline of JSON, YAML and HCL, which may be cut off, prefixed or mixed with other text."""

from typing import NamedTuple

from msgspec import Struct

from reeve.secrets.spans import anchored

MAX_DEPTH = 64


class Group(Struct, eq=False):
    """A mapping, list or block."""

    key: bytes = b""
    parent: "Group | None" = None
    values: dict[bytes, bytes] = {}  # by lower-case key
    groups: dict[bytes, "Group"] = {}
    items: list["Group"] = []

    def open(self, key: bytes) -> "Group":
        child = Group(key, self)
        if key:
            self.groups[key.lower()] = child
        else:
            self.items.append(child)
        return child


class Field(NamedTuple):
    """A scalar. In a list, its key is empty."""

    key: bytes
    start: int
    end: int
    group: Group


_STRING = rb'"((?:[^"\\\n]|\\.)*+)"'
_ESCAPED_STRING = rb'\\"((?:[^"\\\n]|\\\\\\.|\\[^"])*+)\\"'


def by_brackets(data: bytes, start: int, end: int, string: bytes = _STRING) -> list[Field]:
    """The fields of JSON, including JSON that is escaped inside a string."""
    fields: list[Field] = []
    stack, key = [Group()], b""
    for token in anchored(string + rb"(\s{0,40}+:)?|([\[{])|([\]}])|\b(true)\b|,").finditer(data, start, end):
        group = stack[-1]
        if token[2]:
            key = token[1]
            continue
        if token[3]:
            stack.append(group.open(key) if len(stack) < MAX_DEPTH else group)
        elif token[4]:
            stack.pop()
            stack = stack or [_enclosing(group)]
        elif token.lastindex:
            fields.append(Field(key, *token.span(token.lastindex), group))
            group.values[key.lower()] = token[token.lastindex]
            if string is _STRING and b'{\\"' in token[0]:
                fields += by_brackets(data, *token.span(1), _ESCAPED_STRING)
        key = b""
    return fields


def _enclosing(group: Group) -> Group:
    """The group that a text cut off at the top began inside."""
    group.parent = Group()
    return group.parent


_LINE = (
    rb"(?m)^(?:[\w./@-]+?[:-]\d+[:-]|\d+[:-](?=[ a-z])| *\d+\t)?"
    rb"(?P<indent>(?:[+<>~]|-(?![ -])|-(?=  ))?[ \t]*+(?:[+~] )?)(?P<item>- +)?"
    rb"""(?:(?:variable |output )?["']?(?P<key>[\w./-]++)["']?"""
    rb"""(?::(?=\s|\Z)|[ ]*+(?P<equals>=)(?= )| (?=\{))[ \t]*+)?(?P<rest>[^\r\n]*+)"""
)
_SCALAR = rb"""(?:!!\w+ )?(?:"((?:[^"\\]|\\.)*+)"|'((?:[^']|'')*+)'|((?:(?! #).)*[^\s,]))"""


def by_indentation(data: bytes, start: int, end: int) -> list[Field]:
    """The fields of YAML and HCL, also in a diff or in grep's output."""
    fields: list[Field] = []
    stack: list[tuple[float, Group]] = [(-1, Group())]
    block, owner = -1, Field(b"", 0, 0, stack[0][1])  # the indent and the field of an open block scalar
    in_diff = bool(anchored(rb"(?m)^@@ |^\+[ a-z]").search(data, start, end))
    for line in anchored(_LINE).finditer(data, start, end):
        indent, item, key, rest = len(line["indent"]), line["item"], line["key"], line["rest"]
        if in_diff and item and not indent:
            indent, item = len(item), None
        if not key and not rest:
            continue
        if 0 <= block < indent:
            first = fields.pop().start if fields and fields[-1][::3] == owner[::3] else line.end("indent")
            fields.append(owner._replace(start=first, end=line.end()))
            continue
        block = -1
        if not key and rest.startswith((b"---", b"$ ")):
            stack = [(-1, Group())]
        if not key and not item:
            continue
        while stack[-1][0] >= indent + bool(item) * 0.5:
            stack.pop()
        if item and key and len(stack) < MAX_DEPTH:
            stack.append((indent + 0.5, stack[-1][1].open(b"")))
        indent += len(item or b"")
        group = stack[-1][1]
        if key == b"apiVersion" and b"apiversion" in group.values and len(stack) == 1:
            stack = [(-1, group := Group())]
        if rest.rstrip() in (b"", b"{", b"[", b"{ }") or rest.startswith(b"#"):
            if len(stack) < MAX_DEPTH:
                stack.append((indent, group.open(key or b"")))
        elif anchored(rb"[|>][-+\d]{0,2}\s*$|<<-?\w+$").match(rest):
            block, owner = indent, Field(key or b"", 0, 0, group)
        elif anchored(rb"\{ ?[\w.-]+: ").match(rest):
            inner = group.open(key or b"")
            pairs = anchored(rb"""(?<=[{ ])([\w.-]++): ["']?([^\s,{}"']++)""").finditer(data, *line.span("rest"))
            fields += [Field(pair[1], *pair.span(2), inner) for pair in pairs]
        elif line["equals"] and not rest.startswith((b'"', b"true")):
            continue  # an expression
        elif value := anchored(_SCALAR).match(data, *line.span("rest")):
            fields.append(Field(key or b"", *value.span(value.lastindex or 0), group))
            group.values[(key or b"").lower()] = value[value.lastindex or 0]
    return fields
