"""The process that holds the embedded model: `python -m reeve.models.embedded_engine NAME`."""

import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec
from mistralrs import ChatCompletionChunkResponse, ChatCompletionRequest, Runner, Which

from reeve.core.errors import ConfigError, ReeveError
from reeve.core.text import clean, shorten
from reeve.models.embedded_files import fetch
from reeve.models.embedded_wire import CONTEXT_TOKENS, Chat, Delta, Done, Failure, Notice, Overflow, Ready, Report

_REPLY_TOKENS = 512
_TEMPLATE_TOKENS = 8  # what a chat template adds to each message, at most


class _AddedToken(msgspec.Struct):
    content: str
    special: bool = False


class _Tokenizer(msgspec.Struct):
    added_tokens: list[_AddedToken] = []


class _Model:
    def __init__(self, folder: Path) -> None:
        self._runner = Runner(
            cast(Which, Which.Plain(model_id=str(folder))),
            in_situ_quant="Q8_0",
            token_source="none",
            max_seqs=1,
            prefix_cache_n=1,  # the next step extends the last one, and each entry holds hundreds of megabytes
        )
        self._context = min(CONTEXT_TOKENS, self._runner.max_sequence_length() or CONTEXT_TOKENS)
        tokens = msgspec.json.decode((folder / "tokenizer.json").read_bytes(), type=_Tokenizer).added_tokens
        self._markers = re.compile("|".join(re.escape(token.content) for token in tokens if token.special) or "(?!)")

    def reply(self, chat: Chat) -> Iterator[Report]:
        messages = [message | {"content": self._as_text(message["content"])} for message in chat.messages]
        length = sum(len(self._runner.tokenize_text(m["content"], False, None)) + _TEMPLATE_TOKENS for m in messages)
        if length + _REPLY_TOKENS > self._context:
            yield Overflow()
            return
        request = ChatCompletionRequest(
            messages=messages,
            model="default",
            stream=True,
            temperature=0,
            max_tokens=_REPLY_TOKENS,
            grammar=chat.grammar,
            grammar_type="lark" if chat.grammar else None,
        )
        for chunk in cast(Iterator[ChatCompletionChunkResponse], self._runner.send_chat_completion_request(request)):
            choice = chunk.choices[0]
            if choice.delta.content:
                yield Delta(choice.delta.content)
        assert chunk.usage is not None
        yield Done(chunk.usage.prompt_tokens, chunk.usage.completion_tokens, choice.finish_reason == "length")

    def _as_text(self, content: str) -> str:
        """Split markers such as `<|im_end|>`, with which a line in a log could pose as the system or the user."""
        return self._markers.sub(lambda marker: f"{marker[0][0]} {marker[0][1:]}", content)


def _load(name: str, send: Callable[[Report], None]) -> _Model:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # an interrupted download cleans up after itself
    folder = fetch(name, lambda message: send(Notice(message)))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ["HF_HUB_OFFLINE"] = "1"
    send(Notice(f"Loading {name}. On a CPU the first reply can take a few minutes."))
    try:
        return _Model(folder)
    except BaseException as error:  # some damaged files make Rust panic, which is no `Exception`
        raise ConfigError(
            f"Cannot load {folder}: {_gist(error)}. Restore its files, or choose another model."
        ) from None


def _gist(error: BaseException) -> str:
    return shorten(clean(str(error)), 300).rstrip(".")


def main(name: str) -> None:
    reports = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # native code logs to standard output

    def send(report: Report) -> None:
        reports.write(msgspec.json.encode(report) + b"\n")
        reports.flush()

    with suppress(OSError):  # if Linux runs out of memory it should kill this process, and not a service beside it
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        model = _load(name, send)
        send(Ready())
        for line in sys.stdin.buffer:
            for report in model.reply(msgspec.json.decode(line, type=Chat)):
                send(report)
    except ReeveError as error:
        send(Failure(error.kind, error.message))
    except ValueError as error:  # mistralrs has no other kind
        send(Failure("unsupported", f"local/{name} cannot answer: {_gist(error)}. Choose another model."))


if __name__ == "__main__":
    main(sys.argv[1])
