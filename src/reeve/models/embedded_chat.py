"""Tool calls for a model whose chat template knows only text.

A call is written as a JSON object and an answer as prose. A grammar holds the model to one or the other, so a call
always names an offered tool and fits its schema.
"""

import json
import re
from collections.abc import Sequence

from reeve.core.conversation import Call, CallResult, Message, Prompt, Reply, Request, ToolSpec
from reeve.core.ids import new_id
from reeve.models.embedded_wire import Chat

_CALL_START = re.compile(r'\{"name": "([^"]+)"')
# Free whitespace lets a weak model pad for ever. Keywords that llguidance lacks are left for the gate to check.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


def write_chat(request: Request) -> Chat:
    system = "\n".join([request.system, *map(_introduce, request.tools)]).strip()
    messages = [{"role": "system", "content": system}] if system else []
    for role, content in map(_speak, request.messages):
        if messages and messages[-1]["role"] == role:  # many templates insist that the roles alternate
            messages[-1]["content"] += f"\n\n{content}"
        else:
            messages.append({"role": role, "content": content})
    return Chat(messages, _grammar(request.tools) if request.tools else None)


def is_call(text: str, chat: Chat) -> bool:
    """Whether a reply that starts with `text` is a call."""
    return chat.grammar is not None and text.startswith("{")


def read_reply(text: str, chat: Chat) -> Reply:
    if not is_call(text, chat):
        return Reply(text.strip())
    try:
        call = json.loads(text)
    except ValueError:  # under the grammar, only the token limit can cause this
        start = _CALL_START.match(text)
        fault = "The arguments were cut off at the token limit."
        return Reply(calls=(Call(new_id("call"), start[1], {}, fault),) if start else ())
    return Reply(calls=(Call(new_id("call"), call["name"], call["arguments"]),))


def _introduce(tool: ToolSpec) -> str:
    arguments = json.dumps(tool.schema.get("properties", {}), ensure_ascii=False)
    return f'{tool.description} Call it with {{"name": "{tool.name}", "arguments": {arguments}}}'


def _speak(message: Message) -> tuple[str, str]:
    match message:
        case Prompt():
            return "user", message.text
        case CallResult():
            return "user", f"Result: {message.text}"
        case Reply():
            calls = ({"name": call.tool, "arguments": call.arguments} for call in message.calls)
            return "assistant", "\n".join(json.dumps(call, ensure_ascii=False) for call in calls) or message.text


def _grammar(tools: Sequence[ToolSpec]) -> str:
    rules = [
        "start: ANSWER" + "".join(f" | call_{number}" for number in range(len(tools))),
        r"ANSWER: /[^{\s](?s:.*)/",
    ]
    for number, tool in enumerate(tools):
        opening = json.dumps(f'{{"name": "{tool.name}", "arguments": ')
        schema = json.dumps(tool.schema | {"type": "object", "x-guidance": _JSON_STYLE})
        rules.append(f'call_{number}: {opening} %json {schema} "}}"')
    return "\n".join(rules)
