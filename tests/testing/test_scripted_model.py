"""The vendors' own stream readers are the judges of what the scripted model sends."""

import json

import anthropic
import openai
import pytest

from reeve.testing import ScriptedModel, call, calls, fail, say

HELLO = [{"role": "user", "content": "hello"}]
BOTH = calls(call("look", tool="a"), call("look", tool="b"), text="Looking.", input_tokens=70)


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def client(model):
    with openai.OpenAI(base_url=f"{model.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def chat(client, messages=HELLO):
    with client.chat.completions.stream(model="m", messages=messages) as stream:
        return stream.get_final_completion()


def asked(*ids):
    function = {"name": "look", "arguments": json.dumps({"for": 'a "é"'})}
    return {"role": "assistant", "tool_calls": [{"id": id_, "type": "function", "function": function} for id_ in ids]}


def result(id_):
    return {"role": "tool", "tool_call_id": id_, "content": f"result {id_}"}


def test_chat_completions(model, client):
    model.script(BOTH)
    done = chat(client)
    message = done.choices[0].message
    assert (message.content, done.usage.prompt_tokens) == ("Looking.", 70)
    assert [json.loads(made.function.arguments) for made in message.tool_calls] == [{"tool": "a"}, {"tool": "b"}]


def test_responses(model, client):
    model.script(BOTH)
    with client.responses.stream(model="m", input="hello") as stream:
        done = stream.get_final_response()
    assert (done.output_text, done.usage.input_tokens) == ("Looking.", 70)
    assert [json.loads(item.arguments) for item in done.output[1:]] == [{"tool": "a"}, {"tool": "b"}]


def test_anthropic_messages(model):
    model.script(BOTH)
    with (
        anthropic.Anthropic(base_url=model.url, api_key="none") as client,
        client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream,
    ):
        done = stream.get_final_message()
    assert (done.content[0].text, done.usage.input_tokens) == ("Looking.", 70)
    assert [block.input for block in done.content[1:]] == [{"tool": "a"}, {"tool": "b"}]


def test_steps_are_taken_in_order_until_the_script_runs_out(model, client):
    model.script(fail(429, "slow down"), lambda model: say(f"request {len(model.requests)}"))
    with pytest.raises(openai.RateLimitError, match="slow down"):
        chat(client)
    assert [chat(client).choices[0].message.content for _ in range(2)] == ["request 2", "finished"]
    assert all(request.arrived <= request.answered for request in model.requests)


def test_it_shows_what_it_was_sent(model, client):
    chat(client, [*HELLO, asked("a", "b"), result("b"), result("a")])
    assert model.results() == ["result a", "result b"]
    assert model.saw('a "é"')
    assert not model.saw("goodbye")


@pytest.mark.parametrize(
    "history",
    [
        [asked("a")],
        [result("a")],
        [asked("a"), *HELLO, result("a")],
        [asked("a"), result("a"), result("a")],
        [asked("a"), result("a"), asked("a"), result("a")],
        [asked("a", "b"), result("a"), asked("c"), result("b"), result("c")],
    ],
)
def test_calls_and_results_must_pair_up(client, history):
    with pytest.raises(openai.BadRequestError):
        chat(client, HELLO + history)
