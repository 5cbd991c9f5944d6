from hypothesis import given
from hypothesis import strategies as st

from reeve.core.conversation import Call, CallResult, Prompt, Reply, Request, ToolSpec
from reeve.models.embedded_chat import read_reply, write_chat

TOOLS = (ToolSpec("run_command", "Run it.", {"type": "object"}),)


def chat_of(*messages, tools=TOOLS):
    return write_chat(Request(model="local/any", system="Be brief.", messages=messages, tools=tools))


def written(arguments):
    chat = chat_of(Reply(calls=(Call("call_1", "run_command", arguments),)))
    return chat.messages[-1]["content"], chat


@given(st.dictionaries(st.text(), st.text() | st.integers()))
def test_a_call_reads_back_as_it_was_written(arguments):
    (call,) = read_reply(*written(arguments)).calls
    assert (call.tool, call.arguments, call.fault) == ("run_command", arguments, "")


def test_a_call_that_was_cut_off_is_never_runnable():
    text, chat = written({"command": "rm -r /srv/app/cache"})
    replies = [read_reply(text[:length], chat) for length in range(1, len(text))]
    assert all(call.fault and not call.arguments for reply in replies for call in reply.calls)
    assert not any(reply.text for reply in replies)
    assert replies[-1].calls


def test_without_tools_json_is_only_text():
    text, _ = written({"command": "ls"})
    assert read_reply(text, chat_of(Prompt("Sum it up."), tools=())) == Reply(text)


def test_roles_alternate():
    call = Call("call_1", "run_command", {})
    chat = chat_of(Prompt("a"), Prompt("b"), Reply(calls=(call,)), CallResult(call.id, "c"), Prompt("d"))
    assert [message["role"] for message in chat.messages] == ["system", "user", "assistant", "user"]
    assert chat.messages[-1]["content"].endswith("c\n\nd")
