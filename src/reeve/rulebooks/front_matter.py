"""Markdown with YAML front matter, read strictly: nothing in it can expand, recurse or be dropped unnoticed."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from reeve.core.errors import ConfigError
from reeve.core.text import shorten

MAX_DEPTH = 12
MAX_VALUES = 20_000
_OPENING = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
# Every other bare word is text, so that a tag can be `2026` or `on`.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_QUOTE_IT = "Put the value in quotes."


def split(document: str, source: object) -> tuple[dict[str, Any], str]:
    """The front matter without its empty keys, and the text after it."""
    if not (opening := _OPENING.match(document)):
        raise ConfigError(f"{source}, line 1: there is no front matter. Start the file with a line of `---`.")
    if not (closing := _CLOSING.search(document, opening.end())):
        raise ConfigError(f"{source}: the front matter never ends. Close it with a line of `---`.")
    # Blank lines stand in for the opening, so that YAML counts lines as the file does.
    data = _load("\n" * opening[0].count("\n") + document[opening.end() : closing.start()], source)
    if not isinstance(data, dict):
        raise ConfigError(f"{source}: the front matter must be lines of `key: value`, with a space after the colon.")
    return data, document[closing.end() :].lstrip("\n").rstrip()


def join(data: Mapping[str, Any], text: str) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def represent(dumper: Dumper, value: str) -> yaml.Node:
        # YAML takes these three for line breaks too, and only double quotes keep them as they are.
        style = '"' if re.search("[\x85\u2028\u2029]", value) else "|" if "\n" in value else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, represent)
    front = yaml.dump(dict(data), Dumper=Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    return f"---\n{front}---\n{text}\n"


def _load(text: str, source: object) -> object:
    try:
        events = _bounded(yaml.parse(text, yaml.CBaseLoader))
        values = [_value(event, events, 0) for event in events if isinstance(event, yaml.NodeEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        hint = "" if isinstance(error, _Refused) else f". {_likely_cause(text)}"
        raise ConfigError(f"{source}, line {line}: {error.problem}{began}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise ConfigError(f"{source}, line {line}: {error.reason}. Remove the character.") from None
    return values[0] if len(values) == 1 else values or {}


def _likely_cause(text: str) -> str:
    if odd := re.search(r"(?m)^ *[\t\xa0]|[:-]\xa0", text):
        line = text.count("\n", 0, odd.end()) + 1
        return f"Line {line} has a tab or a no-break space where YAML needs a plain space."
    return "If a value holds `: ` or starts with a symbol, put it in quotes."


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, event: Any, problem: str) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


def _bounded(events: Iterator[yaml.Event]) -> Iterator[yaml.Event]:
    for count, event in enumerate(events):
        if count > MAX_VALUES:
            raise _Refused(event, f"the front matter has more than {MAX_VALUES:,} values. Split the rulebook.")
        if isinstance(event, yaml.NodeEvent) and (event.anchor or getattr(event, "tag", None)):
            raise _Refused(event, f"YAML's anchors, aliases and tags (`&`, `*`, `!`) are not allowed. {_QUOTE_IT}")
        yield event


def _value(event: yaml.Event, events: Iterator[yaml.Event], depth: int) -> object:
    if isinstance(event, yaml.ScalarEvent):
        return event.value if event.style else _WORDS.get(event.value, event.value)
    if depth == MAX_DEPTH:
        raise _Refused(event, f"the front matter is nested more than {MAX_DEPTH} deep. Flatten it.")
    items, pairs = [], dict[str, object]()
    while not isinstance(inner := next(events), yaml.CollectionEndEvent):
        if isinstance(event, yaml.SequenceStartEvent):
            items.append(_value(inner, events, depth + 1))
        elif not isinstance(inner, yaml.ScalarEvent):
            raise _Refused(inner, f"a key must be a word. {_QUOTE_IT}")
        elif inner.value in pairs:
            raise _Refused(inner, f"the key `{shorten(inner.value, 60)}` appears twice. Keep one.")
        else:
            pairs[inner.value] = _value(next(events), events, depth + 1)
    if isinstance(event, yaml.SequenceStartEvent):
        return items
    return {key: value for key, value in pairs.items() if value is not None}
