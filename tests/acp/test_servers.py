import os

import pytest
from acp import schema
from support import upstreams
from support.installation import until

from reeve.testing import call

pytestmark = pytest.mark.heavy


def stdio(name, folder):
    program, *arguments = upstreams.command(folder)
    env = [schema.EnvVariable(name="FROM_EDITOR", value="yes")]
    return schema.McpServerStdio(name=name, command=program, args=arguments, env=env)


def run(editor):
    turn = editor.begin("Go")
    editor.request().choose("allow_once")
    turn.result(60)


def test_a_stdio_server_passes_the_gate_and_ends_with_its_session(reeve, editor):
    reeve.script(call("ide__surroundings"))
    editor.new(stdio("ide", reeve.root))
    run(editor)
    [result] = reeve.model.results()
    assert '"FROM_EDITOR": "yes"' in result
    assert f'"cwd": "{reeve.work}"' in result
    editor.do("close_session", session_id=editor.session)
    with pytest.raises(ProcessLookupError):
        os.kill(upstreams.pids(reeve.root)[0], 0)


def test_an_http_server_gets_the_editors_headers(reeve, editor):
    reeve.script(call("ide__header", name="x-project"))
    with upstreams.http_server(reeve.root) as url:
        headers = [schema.HttpHeader(name="X-Project", value="billing")]
        editor.new(schema.HttpMcpServer(type="http", name="ide", url=url, headers=headers))
        run(editor)
    assert "billing" in reeve.model.results()[0]


def test_a_server_that_cannot_be_used_costs_only_its_own_tools(reeve, editor):
    reeve.configure(upstreams.table("tickets", reeve.root))
    dead = schema.McpServerStdio(name="dead", command=str(reeve.root / "missing"), args=[], env=[])
    editor.new(stdio("tickets", reeve.user), dead, schema.HttpMcpServer(type="http", name="odd", url="x", headers=[]))
    assert editor.prompt("Go") == "end_turn"
    until(lambda: all(name in editor.said("agent_thought") for name in ("tickets", "dead", "odd")))
    assert upstreams.pids(reeve.user) == []
