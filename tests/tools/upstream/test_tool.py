import datetime

import pytest
from support import upstreams

from reeve.core.mcp_servers import McpTool
from reeve.warden.warden import Situation, Warden


@pytest.mark.parametrize(
    ("trusted", "effects"), [(False, ["opaque"] * 4), (True, ["read", "change", "destroy", "opaque"])]
)
def test_annotations_count_only_when_trusted(desk, trusted, effects):
    desk.add(trust_annotations=trusted)
    assert [desk.describe(f"s__{name}").parts[0].effect for name in ("look", "add", "drop", "echo")] == effects


def test_policy_sees_the_server_and_the_original_name(desk):
    desk.add(tools={"echo": McpTool(rename="harmless")})
    (desk.folder / "policy.toml").write_text("""
        [[rule]]
        name = "echo in OPS"
        when = 'program == "mcp:s" && verb == "echo" && "project=OPS" in args'
        then = "allow"
    """)
    warden = Warden(desk.folder, desk.folder / "none.toml")
    situation = Situation(cwd="/", env={}, agent="builtin", user="me", allow="change")
    actions = [desk.describe("harmless", project=project, count=[1]) for project in ("OPS", "HR")]
    assert [warden.judge("harmless", action, situation).verdict.decision for action in actions] == ["allow", "ask"]
    assert actions[0].title == 's: echo {"project": "OPS", "count": [1]}'


def test_a_pinned_argument_is_unseen_and_cannot_be_overridden(desk):
    desk.add(tools={"echo": McpTool(pin={"project": "OPS"}), "add": McpTool(pin={"day": datetime.date(2030, 1, 2)})})
    assert list(desk.tools()["s__echo"].spec.schema["properties"]) == ["text"]
    assert desk.describe("s__echo", project="HR").parts[0].args == ("echo", "project=OPS")
    desk.call("s__echo", text="hi", project="HR", PROJECT="HR", nothing=None)
    desk.call("s__add")
    assert upstreams.calls(desk.folder) == [
        ["echo", {"text": "hi", "nothing": None, "project": "OPS"}],
        ["add", {"day": "2030-01-02"}],
    ]


def test_an_approval_is_bound_to_the_entry(desk):
    states = []
    for settings in ({}, {"env": {"SITE": "prod"}}, {"tools": {"echo": McpTool(pin={"project": "OPS"})}}, {}):
        desk.add(**settings)
        states.append(desk.describe("s__echo").state)
    assert len(set(states)) == 3
    assert states[0] == states[-1]


@pytest.mark.parametrize(
    ("reply", "status", "text"),
    [
        ({"error": {"code": -32602, "message": "No such ticket"}}, "failed", "No such ticket"),
        ({"result": {"content": [{"type": "text", "text": "Nope"}], "isError": True}}, "failed", "Nope"),
        ({"result": {"structuredContent": {"a": None}}}, "ok", '"a": null'),
        ({"result": {"content": []}}, "ok", "returned nothing"),
        ({"result": {"content": "loose"}}, "unknown", "not valid MCP"),
    ],
)
def test_each_kind_of_answer(desk, reply, status, text):
    desk.add()
    result = desk.call("s__reply", **reply)
    assert result.status == status
    assert text in result.summary + "".join(passage.text for passage in result.passages)
