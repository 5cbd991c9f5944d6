import jsonschema_rs

from reeve.agents.builtin.briefing import brief
from reeve.core.conversation import CallResult, ModelInfo, Reply, ToolSpec

LARGE = ModelInfo(name="work/large", context_tokens=200_000, priced=True)
SMALL = ModelInfo(name="local/small", context_tokens=4096, priced=True, small=True)
TOOLS = (ToolSpec("read_file", "Read.", {}), ToolSpec("run_command", "Run.", {"properties": {"host": {}}}))
CONTEXT = "Working directory: /srv/app\n" + "A rulebook.\n" * 1000


def test_an_ordinary_model_gets_every_tool_and_the_context_last():
    briefing = brief(LARGE, TOOLS, CONTEXT)
    assert (briefing.tools, briefing.examples, briefing.result_chars) == (TOOLS, (), None)
    assert briefing.system.startswith(brief(LARGE, TOOLS, "").system)
    assert briefing.system.endswith(CONTEXT.strip())


def test_a_small_model_gets_one_trimmed_tool_and_no_context():
    briefing = brief(SMALL, TOOLS, CONTEXT)
    assert [(tool.name, list(tool.schema["properties"])) for tool in briefing.tools] == [("run_command", ["command"])]
    assert briefing == brief(SMALL, TOOLS, "")
    assert briefing.result_chars < SMALL.context_tokens


def test_each_example_call_is_valid_and_has_its_own_result():
    briefing = brief(SMALL, TOOLS, "")
    calls = [call for message in briefing.examples if isinstance(message, Reply) for call in message.calls]
    answered = [message.call_id for message in briefing.examples if isinstance(message, CallResult)]
    assert [call.id for call in calls] == answered
    assert len(set(answered)) == len(answered) > 0
    assert all(jsonschema_rs.is_valid(briefing.tools[0].schema, call.arguments) for call in calls)


def test_a_small_model_is_not_offered_a_tool_that_the_thread_lacks():
    briefing = brief(SMALL, TOOLS[:1], "")
    assert (briefing.tools, briefing.examples) == ((), ())
