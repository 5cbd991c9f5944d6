"""find, whose expression is a language of its own."""

import re
from collections import deque
from itertools import takewhile

from msgspec import structs

from reeve.warden.effects.finding import Finding
from reeve.warden.effects.paths import is_sink
from reeve.warden.effects.record import MAX_EXPANDED, Command, TooLarge
from reeve.warden.effects.word import Origin, Word
from reeve.warden.effects.wrappers import Launch, substituted

_RUNS = frozenset({"-exec", "-execdir", "-ok", "-okdir"})
_WRITES = frozenset({"-fprint", "-fprint0", "-fprintf", "-fls"})
_LEADING = frozenset({"-H", "-L", "-P", "-E", "-x", "-s", "-O1", "-O2", "-O3"})
_NOT_FILTERS = frozenset({"-type", "-mindepth", "-maxdepth", "-printf", "-regextype"})
_TAKES_VALUE = re.compile(
    r"-(?:i?(?:name|path|wholename|regex|lname)|[amc](?:time|min)|[ac]?newer\w*|(?:x|fs|regex)?type|m(?:in|ax)depth"
    r"|size|perm|user|group|[ug]id|links|inum|samefile|used|context|printf)"
)


def judge(command: Command) -> tuple[Finding, list[Launch]]:
    rest = deque(command.words[1:])
    while rest and rest[0].text in _LEADING:
        rest.popleft()
    roots = list(takewhile(lambda word: not word.text.startswith(("-", "(", "!")), rest))
    finding = Finding("read", reads=list(roots) or [Word(".")], output="names")
    actions: list[list[Word]] = []
    found, deletes = "*", False
    while rest:
        word = rest.popleft()
        if word.unbounded:
            finding.raise_to("opaque", f"`{word.text or 'an unset variable'}` could turn out to be an action")
        elif word.text in _RUNS:
            actions.append(_action(rest, finding))
        elif word.text in _WRITES and rest and not is_sink(rest[0].text):
            finding.writes.append(rest.popleft())
            finding.raise_to("change", "writes")
        elif _TAKES_VALUE.fullmatch(word.text) and rest and not (rest[0].splits and rest[0].computed):
            value = rest.popleft()
            if word.text in ("-name", "-iname") and value.text != "*":
                found = f"**/{value.text}"
            elif word.text not in _NOT_FILTERS and value.text != "*" and found == "*":
                found = "{}"
        elif word.text in ("-empty", "-nouser", "-nogroup") and found == "*":
            found = "{}"
        deletes |= word.text == "-delete"
    files = [Word(f"{root.text.rstrip('/')}/{found}", Origin.COMPUTED) for root in finding.reads]
    if deletes:
        finding.writes += files
        finding.raise_to("destroy", "deletes every file that it finds")
    if actions and len(files) * len(command.text) > MAX_EXPANDED:
        raise TooLarge
    scope = structs.replace(command.scope, looped=True)
    return finding, [
        Launch(scope.fork(), substituted(words, "{}", file)) for words in actions if words for file in files
    ]


def _action(rest: deque[Word], finding: Finding) -> list[Word]:
    words: list[Word] = []
    while rest and (word := rest.popleft()).text != ";":
        if word.text == "+" and words and "{}" in words[-1].text:
            break
        if word.splits and word.computed:
            finding.raise_to("opaque", f"`{word.text}` could end the command and start another action")
        words.append(word)
    return words
