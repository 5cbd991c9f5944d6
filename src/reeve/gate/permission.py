"""What a person is shown when a call needs their permission."""

import difflib
from collections.abc import Callable
from typing import Any

import msgspec

from reeve.core.actions import Rewrite
from reeve.core.interactions import Context, Option, Remembered
from reeve.core.placeholders import placeholders_in
from reeve.core.text import shorten
from reeve.gate.review import Review

Mask = Callable[[str], str]
ALLOW_ONCE = Option("allow_once", "Approve", "allow_once")
ALLOW_ALWAYS = Option("allow_always", "Always allow", "allow_always")
REJECT_ONCE = Option("reject_once", "Deny", "reject_once")
_CHANGED = " Asking again: its files, target or environment have changed since the last request."
_MATCHED_LINES = 3000  # matching lines takes quadratic time, so a longer changed stretch is shown as replaced whole


def permission_request(review: Review, mask: Mask, *, again: bool) -> dict[str, Any]:
    """The fields of the interaction. `again`: an earlier request for this call no longer fits it."""
    parts, scripts = review.judgement.parts, review.action.scripts
    always = tuple(Remembered(it.describe(), msgspec.to_builtins(it)) for it in review.judgement.remember)
    if any(mask(it.description) != it.description for it in always):
        always = ()  # a rule is stored in the clear
    command = mask(scripts[0].text) if scripts else ""
    context = Context(
        reason=mask(review.verdict.reason) + (_CHANGED if again else ""),
        command=command,
        diff="".join(_diff(rewrite, mask) for rewrite in review.action.rewrites),
        cwd=mask(scripts[0].place.cwd or "") if scripts else "",
        hosts=tuple(map(mask, review.hosts)),
        target={key: value and mask(value) for part in parts for key, value in part.context.items() if value != ""},
        losses=tuple(dict.fromkeys(mask(part.why) for part in parts if part.effect == "destroy" and part.why)),
        secrets=tuple(
            dict.fromkeys([*review.secrets, *placeholders_in(command), *(s for p in parts for s in p.secrets)])
        ),
        always=always,
    )
    return {
        "kind": "permission",
        "title": shorten(mask(review.action.title), 120),
        "effect": review.verdict.effect,
        "digest": review.digest,
        "context": context,
        "options": (ALLOW_ONCE, ALLOW_ALWAYS, REJECT_ONCE) if always else (ALLOW_ONCE, REJECT_ONCE),
    }


def _diff(rewrite: Rewrite, mask: Mask) -> str:
    """Each side is redacted whole, because a few lines of it would not show what is a secret."""
    old, new = (_lines(mask(text or "")) for text in (rewrite.before, rewrite.after))
    names = ["/dev/null" if text is None else mask(rewrite.path) for text in (rewrite.before, rewrite.after)]
    shortest = min(len(old), len(new))
    start = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    end = next((n for n in range(shortest - start) if old[-1 - n] != new[-1 - n]), shortest - start)
    start, end = max(0, start - 3), max(0, end - 3)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    matcher = difflib.SequenceMatcher(None, old, new)
    whole = [[("replace", 0, len(old), 0, len(new))]]
    lines = [f"--- {names[0]}", f"+++ {names[1]}"]
    for hunk in matcher.get_grouped_opcodes() if min(len(old), len(new)) <= _MATCHED_LINES else whole:
        (_, old_from, _, new_from, _), (_, _, old_to, _, new_to) = hunk[0], hunk[-1]
        lines.append(f"@@ -{_range(start, old_from, old_to)} +{_range(start, new_from, new_to)} @@")
        for tag, a, b, c, d in hunk:
            lines += [(" " if tag == "equal" else "-") + line for line in old[a:b]]
            lines += [f"+{line}" for line in new[c:d] if tag != "equal"]
    return "\n".join(lines) + "\n"


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _range(offset: int, start: int, end: int) -> str:
    return f"{offset + start + (end > start)},{end - start}"
