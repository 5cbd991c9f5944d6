import asyncio
import json
import subprocess
import sys

import pytest
from support import upstreams
from support.tool_calls import Job, until

from reeve.core.errors import ReeveError
from reeve.core.mcp_servers import McpTool
from reeve.tools.upstream import connection, upstream


def test_a_pool_with_no_entries_does_not_load_the_sdk():
    script = """
import asyncio, sys
from reeve.tools.upstream.pool import Upstreams
pool = Upstreams(dict, env={}, secret=str)
assert asyncio.run(pool.tools(print)) == []
asyncio.run(pool.aclose())
assert not {"mcp", "mcp_types", "pydantic", "httpx2"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_concurrent_turns_share_one_process_and_see_one_order(desk):
    desk.add()

    async def turn(number):
        tools = await desk.listed()
        result = await desk.run(tools["s__echo"], {"text": str(number)})
        assert json.loads(result.passages[0].text) == {"text": str(number)}
        return list(tools)

    async def turns():
        return await asyncio.gather(*map(turn, range(30)))

    assert desk.wait(turns()) == [sorted(f"s__{tool['name']}" for tool in upstreams.TOOLS)] * 30
    assert len(upstreams.pids(desk.folder)) == 1
    assert desk.warnings == []


def test_a_cancelled_turn_does_not_cancel_the_connection(desk):
    desk.add()

    async def give_up():
        turn = asyncio.create_task(desk.listed())
        await until(lambda: upstreams.pids(desk.folder))
        turn.cancel()
        call = asyncio.create_task(desk.run((await desk.listed())["s__wait"], {}))
        await until(lambda: upstreams.calls(desk.folder))
        call.cancel()
        await asyncio.wait([turn, call])

    desk.wait(give_up())
    assert desk.call("s__echo").status == "ok"
    assert len(upstreams.pids(desk.folder)) == 1


def test_a_server_on_the_official_sdk(desk):
    desk.add(command=upstreams.command(desk.folder, "sdk"))
    listing = desk.tools()["s__total"].spec.listing
    assert (listing["title"], listing["annotations"]) == ("Add up", {"readOnlyHint": True})
    assert listing["outputSchema"]["required"] == ["result"]
    assert desk.call("s__total", numbers=[1, 2]).data == {
        "content": [{"type": "text", "text": "3"}],
        "structuredContent": {"result": 3},
        "isError": False,
    }


def test_an_announced_change_is_followed(desk):
    desk.add()
    desk.call("s__grow")
    desk.eventually("s__grown")
    assert len(upstreams.pids(desk.folder)) == 1


def test_a_listing_is_cached_until_it_expires(desk, monkeypatch):
    desk.add()
    assert desk.tools()["s__echo"] is desk.tools()["s__echo"]
    monkeypatch.setattr(connection, "FRESH_SECONDS", 0)
    desk.add(timeout=5)
    assert desk.tools()["s__echo"] is not desk.tools()["s__echo"]


def test_a_changed_entry_lets_calls_finish_and_refuses_old_tools(desk):
    desk.add()
    old = desk.tools()

    async def change():
        call = asyncio.create_task(desk.run(old["s__wait"], {}))
        await until(lambda: upstreams.calls(desk.folder))
        desk.add(tools={"echo": McpTool(hide=True)})
        with pytest.raises(ReeveError, match="have changed"):
            await old["s__echo"].describe({})
        assert "s__echo" not in await desk.listed()
        (desk.folder / "go").touch()
        return await call

    assert desk.wait(change()).status == "ok"
    with pytest.raises(ReeveError, match="have changed"):
        desk.call(old["s__echo"])
    desk.entries.clear()
    assert desk.tools() == {}


def test_a_lost_call_is_unknown_and_the_server_is_started_again(desk):
    desk.add()
    tools = desk.tools()
    result = desk.call(tools["s__crash"])
    assert result.status == "unknown"
    assert "exited with status 3" in result.summary
    assert desk.call(tools["s__echo"]).status == "ok"
    assert upstreams.calls(desk.folder) == [["crash", {}], ["echo", {}]]


def test_a_call_that_times_out_is_unknown_and_is_not_sent_again(desk):
    desk.add(timeout=0.2)
    result = desk.call("s__wait")
    assert result.status == "unknown"
    assert "no answer in 0.2 s" in result.summary
    desk.wait(until(lambda: upstreams.calls(desk.folder)))
    assert "s__echo" in desk.tools()
    assert upstreams.calls(desk.folder) == [["wait", {}]]
    assert len(upstreams.pids(desk.folder)) == 1


def test_closing_ends_calls_in_flight_and_starts_nothing_more(desk):
    desk.add()

    async def close():
        call = asyncio.create_task(desk.run((await desk.listed())["s__wait"], {}))
        await until(lambda: upstreams.calls(desk.folder))
        await desk.pool.aclose()
        return await call

    assert desk.wait(close()).status == "unknown"
    assert desk.tools() == {}


def test_closing_does_not_wait_for_a_server_that_is_starting(desk):
    desk.add(command=("sh", "-c", "touch started; exec sleep 600"), startup_timeout="10m")

    async def close():
        turn = asyncio.create_task(desk.listed())
        await until((desk.folder / "started").exists)
        await desk.pool.aclose()
        return await turn

    assert desk.wait(close()) == {}


def test_a_failing_server_is_tried_again_only_after_a_pause(desk, monkeypatch):
    monkeypatch.setattr(upstream, "FIRST_PAUSE_SECONDS", 200)
    desk.add(command=("sh", "-c", "echo >> starts"))
    assert [desk.tools() for _ in range(3)] == [{}] * 3
    assert (desk.folder / "starts").read_text() == "\n"


def test_an_outage_gives_one_warning_and_ends_by_itself(desk, monkeypatch):
    monkeypatch.setattr(upstream, "FIRST_PAUSE_SECONDS", 1e-6)
    desk.add(command=("sh", "-c", 'echo $$ >&2; test -e mended && exec "$@"', "sh", *upstreams.command(desk.folder)))
    assert [desk.tools() for _ in range(3)] == [{}] * 3
    (desk.folder / "mended").touch()
    desk.eventually("s__echo")
    assert len(desk.warnings) == 1


def test_a_server_that_hangs_on_a_later_attempt_holds_up_no_turn(desk, monkeypatch):
    monkeypatch.setattr(upstream, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(upstream, "LATER_WAIT_SECONDS", 0)
    desk.add(command=("sh", "-c", "mkdir tried || exec sleep 600"), startup_timeout="10m")
    assert [desk.tools() for _ in range(3)] == [{}] * 3


def test_a_read_that_has_become_something_else_is_not_sent(desk):
    desk.add(trust_annotations=True)
    tools = desk.tools()
    (desk.folder / "tools.json").write_text('[{"name": "look"}]')
    desk.call(tools["s__crash"])
    with pytest.raises(ReeveError, match="withdrawn or changed"):
        desk.call(tools["s__look"])


@pytest.mark.parametrize(("trusted", "status"), [(True, None), (False, "unknown")])
def test_only_a_trusted_read_may_run_again_after_a_crash(desk, trusted, status):
    desk.add(trust_annotations=trusted)
    tool = desk.tools()["s__look"]
    result = desk.wait(tool.recover({}, Job(witness=desk.wait(tool.witness({}, "call"))), stop=False))
    assert (result and result.status) == status
    assert upstreams.calls(desk.folder) == []
