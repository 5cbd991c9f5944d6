import json
import re

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import upstreams

from reeve.core.mcp_servers import TOOL_NAME, McpServer, McpTool
from reeve.tools.upstream.offers import offers, tool_name

ENTRY = McpServer(command=("server",))
KEYWORDS = "$ref $defs type properties required items allOf anyOf oneOf not nullable exclusiveMinimum pattern a"
WORDS = st.sampled_from(["#", "#/$defs/a", "#/properties/a", "#/allOf/0", "object", "array", "a", "("])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYWORDS.split()), inner, max_size=4),
)


def adapted(schema):
    [offer], warnings = offers("s", ENTRY, [{"name": "t", "inputSchema": schema}])
    assert warnings == []
    return offer.spec.schema


@given(st.sets(st.tuples(*[st.text("a_.é", max_size=3) | st.text(min_size=60, max_size=80)] * 2)))
def test_names_are_valid_and_distinct(pairs):
    names = {tool_name(*pair) for pair in pairs | {("a__b", "c"), ("a", "b__c"), ("a_", "b"), ("a", "_b")}}
    assert len(names) == len(pairs) + 4
    assert all(re.fullmatch(TOOL_NAME, name) and "__" in name for name in names)


def test_one_bad_tool_costs_only_itself(desk):
    listed = [
        {"name": "files.read", "inputSchema": {"properties": {"$filter": {"type": "string"}}, "required": ["$filter"]}},
        {"name": "files_read"},
        {"name": "x" * 100, "inputSchema": {}},
        {"name": "bad", "inputSchema": {"properties": {"a": {"type": "text"}}}},
        {"name": "worse", "description": 5},
        {"name": "slow", "execution": {"taskSupport": "required"}},
        "nameless",
    ]
    (desk.folder / "tools.json").write_text(json.dumps(listed))
    desk.add()
    dotted, plain, long = desk.tools().values()
    assert (plain.spec.name, len(long.spec.name)) == ("s__files_read", 64)
    [argument] = dotted.spec.schema["required"]
    assert re.fullmatch(TOOL_NAME, argument)
    desk.call(dotted.spec.name, **{argument: "all"})
    assert upstreams.calls(desk.folder) == [["files.read", {"$filter": "all"}]]
    assert len(desk.warnings) == 4


def test_tools_are_renamed_and_hidden_and_a_misspelt_name_is_pointed_out():
    tools = {"echo": McpTool(rename="say"), "look": McpTool(hide=True), "dorp": McpTool(hide=True)}
    entry = McpServer(command=("server",), tools=tools, only=("echo", "look", "add"))
    offered, [warning] = offers("s", entry, upstreams.TOOLS)
    assert [offer.spec.name for offer in offered] == ["s__add", "say"]
    assert "Did you mean `drop`?" in warning


def test_a_misspelt_pin_takes_the_tool_away():
    entry = McpServer(command=("server",), tools={"echo": McpTool(pin={"projekt": "OPS"})}, only=("echo",))
    offered, [warning] = offers("s", entry, upstreams.TOOLS)
    assert offered == []
    assert "no argument `projekt`" in warning


def test_a_capped_tool_promises_no_structured_content():
    entry = McpServer(command=("server",), tools={"a": McpTool(max_result_bytes=9)})
    offered, _ = offers("s", entry, [{"name": name, "outputSchema": {"type": "object"}} for name in "ab"])
    assert [offer.spec.listing for offer in offered] == [{}, {"outputSchema": {"type": "object"}}]


def test_references_are_written_out_and_never_fetched():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/a~1b"}, "far": {"$ref": "other.json#/x"}}}
    schema = {"$defs": {"a/b": node}, "properties": {"$ref.": True, "head": {"$ref": "#/$defs/a~1b", "title": "Head"}}}
    assert adapted(schema)["properties"]["head"] == {
        "type": "object",
        "title": "Head",
        "properties": {"next": {}, "far": {}},
    }


def test_data_that_looks_like_a_keyword_is_left_alone():
    properties = {"id": {"default": {"$ref": "x"}}, "definitions": {"const": None}}
    assert adapted({"properties": properties}) == {"type": "object", "properties": properties}


def test_older_spellings_become_draft_2020_12():
    properties = {
        "pair": {"type": "array", "items": [{"type": "string"}]},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True, "nullable": True},
    }
    assert adapted({"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties})["properties"] == {
        "pair": {"type": "array", "prefixItems": [{"type": "string"}], "items": {}},
        "size": {"type": ["number", "null"], "exclusiveMinimum": 0},
    }


def test_a_choice_at_the_root_becomes_one_object():
    branches = [{"properties": {"kind": {"const": name}, name: {}}, "required": [name]} for name in "ab"]
    assert adapted({"oneOf": branches, "allOf": [{"required": ["kind"]}]}) == {
        "type": "object",
        "properties": {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": {}, "b": {}},
        "required": ["kind"],
    }


@pytest.mark.parametrize("fan", [1, 2])
def test_references_that_grow_without_bound_are_refused(fan):
    steps = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * fan} for n in range(2000 if fan == 1 else 18)}
    offered, [warning] = offers("s", ENTRY, [{"name": "t", "inputSchema": {"$defs": steps, "$ref": "#/$defs/0"}}])
    assert offered == []
    assert "too large or too deep" in warning


@given(JSON)
def test_any_schema_is_made_usable_or_left_out(schema):
    offered, warnings = offers("s", ENTRY, [{"name": "t", "inputSchema": schema}])
    assert len(offered) + len(warnings) == 1
    for offer in offered:
        jsonschema_rs.validator_for(offer.spec.schema, offline=True)
