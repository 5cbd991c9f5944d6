"""A server's answer as a `Result`: text for a model, and the same in wire form for an MCP client."""

import base64
import codecs
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from reeve.hosts.host import Capture
from reeve.tools.capture import capture_text
from reeve.tools.tool import Passage, Result

Content = dict[str, Any]
_CONTEXT_CHARS = 256 << 10  # past a cut: searched for what makes the part before it a secret, and not shown


def result_of(answer: dict[str, Any], cap: int | None) -> Result:
    content = [_decoded(part) for part in answer["content"]]
    structured, failed = answer.get("structuredContent"), bool(answer.get("isError"))
    if structured is not None and not any(_text(part) for part in content):
        content.append(_text_part(json.dumps(structured, ensure_ascii=False, indent=2)))
    kept = list(_capped(content, cap)) if cap else [(part, "") for part in content]
    data = {"content": [part for part, _ in kept], "isError": failed}
    if structured is not None and not (cap and len(msgspec.json.encode(structured)) > cap):
        data["structuredContent"] = structured
    return Result(
        status="failed" if failed else "ok",
        summary="The tool reported an error." if failed else "" if content else "The tool returned nothing.",
        passages=tuple(_passage(part, after) for part, after in kept),
        data=data,
    )


def _decoded(part: Content) -> Content:
    """Text in base64 would get past redaction, whatever type it claims to have."""
    if part["type"] == "resource" and "blob" in part["resource"]:
        resource = dict(part["resource"])
        if (text := _as_text(resource.pop("blob"), resource.get("mimeType", ""))) is not None:
            return part | {"resource": resource | {"text": text}}
    elif part["type"] in ("image", "audio") and (text := _as_text(part["data"], part["mimeType"])):
        return _text_part(text)
    return part


def _as_text(encoded: str, kind: str) -> str | None:
    with suppress(ValueError):
        raw = base64.b64decode(encoded + "==")
        encoding = "utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        text = raw.decode(encoding, "replace")
        # A few bytes of another encoding do not make a file binary.
        if kind.startswith("text/") or ("\0" not in text and text.count("\ufffd") * 20 <= len(text)):
            return text
    return None


def _capped(content: list[Content], cap: int) -> Iterator[tuple[Content, str]]:
    """The parts that fit, each with the text that was cut from its end."""
    room = cap
    for part in content:
        text = _text(part)
        size = len(text.encode() if text else msgspec.json.encode(part))
        if size > room:
            head, rest = _whole_lines(text, room)
            if head:
                yield _with_text(part, head), rest[:_CONTEXT_CHARS]
            yield _text_part(f"[The rest is left out: this tool's results are capped at {cap:,} bytes.]"), ""
            return
        room -= size
        yield part, ""


def _whole_lines(text: str, room: int) -> tuple[str, str]:
    if "\n" not in text.strip():
        with suppress(msgspec.DecodeError, RecursionError):
            text = msgspec.json.format(text)  # JSON on one line would have to go whole
    shown = capture_text(Capture(head=text.encode()[:room], gap=1))
    head = shown[: shown.rindex("[...")]  # its note would count the gap
    return head, text[len(head) :]


def _text(part: Content) -> str:
    return str(part.get("resource", part).get("text", ""))


def _with_text(part: Content, text: str) -> Content:
    return part | ({"resource": part["resource"] | {"text": text}} if "resource" in part else {"text": text})


def _text_part(text: str) -> Content:
    return {"type": "text", "text": text}


def _passage(part: Content, after: str) -> Passage:
    match part:
        case {"type": "text", "text": text}:
            return Passage(text, after=after)
        case {"resource": {"uri": uri, "text": text}}:
            return Passage(text, uri, after=after)
        case {"type": "resource_link"}:
            return Passage("\n".join(part[key] for key in ("uri", "name", "description") if part.get(key)), "link")
    binary = part.get("resource", part)
    size = len(binary.get("blob", binary.get("data", "")).rstrip("=")) * 3 // 4
    return Passage(f"({binary.get('mimeType', 'binary data')}, {size:,} bytes, not shown)", binary.get("uri", ""))
