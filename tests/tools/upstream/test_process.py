import json
import os
import subprocess
import sys

import pytest
from support import upstreams
from support.tool_calls import until

from reeve.core.mcp_servers import FromVault


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def all_end(desk):
    pids = upstreams.pids(desk.folder)
    assert len(pids) == 2
    desk.wait(until(lambda: not any(map(alive, pids))))


@pytest.fixture(autouse=True)
def _ps(need):
    need("ps")


def test_a_server_gets_few_variables_and_those_of_its_entry(desk):
    (desk.folder / "work").mkdir()
    desk.secrets["key"] = "from-the-vault"
    desk.add(env={"KEY": FromVault(secret="key"), "MODE": "x"}, cwd="~/work")
    seen = json.loads(desk.call("s__surroundings").passages[0].text)
    assert {"KEY": "from-the-vault", "MODE": "x", "PATH": os.environ["PATH"]}.items() <= seen["env"].items()
    assert not {"UNRELATED", "PYTEST_CURRENT_TEST"} & seen["env"].keys()
    assert seen["cwd"] == str(desk.folder / "work")


def test_a_server_starts_in_the_home_directory(desk):
    desk.add()
    assert json.loads(desk.call("s__surroundings").passages[0].text)["cwd"] == str(desk.folder)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": ("no-such-server",)}, "`no-such-server` cannot start: No such file"),
        ({"command": ("server --key hunter2hunter2",)}, "each argument as an item"),
        ({"command": ("sh", "\0")}, "NUL"),
        ({"cwd": "/no/such/folder"}, "`cwd` is not a directory"),
        ({"env": {"KEY": FromVault(secret="lost")}}, "no secret 'lost'"),
        ({"command": ("sh", "-c", "exit 7")}, "exited with status 7"),
        ({"command": ("sleep", "600"), "startup_timeout": 0.2}, "no answer in 0.2 s (its `startup_timeout`)"),
        ({"command": ("yes",)}, "not MCP"),
        ({"command": ("sh", "-c", "echo Usage")}, "not MCP"),
        ({"command": ("cat",)}, "MCP error"),
        ({"command": ("cat", "/dev/zero")}, "more than 16 MiB"),
    ],
)
def test_a_broken_server_costs_only_its_own_tools(desk, settings, said):
    desk.add("bad", **settings)
    desk.add("good")
    assert desk.call("good__echo").status == "ok"
    assert len(desk.tools()) == len(upstreams.TOOLS)
    [warning] = desk.warnings
    assert warning.startswith("MCP server `bad` is unavailable: ")
    assert said in warning
    assert "hunter2" not in warning


def test_standard_error_shows_only_in_the_warning_and_without_the_entrys_values(desk, capfd):
    script = 'seq 100000 >&2; echo "bad login: $KEY ${1#*=}" >&2; exit 1'
    desk.add(command=("sh", "-c", script, "sh", "--user=argument-value"), env={"KEY": "variable-value"})
    desk.tools()
    [warning] = desk.warnings
    assert "100000\nbad login: [hidden] [hidden]" in warning
    assert len(warning) < 1200
    assert capfd.readouterr() == ("", "")


def test_closing_ends_a_stubborn_server_and_its_child(desk):
    desk.add()
    desk.call("s__dig_in")
    desk.wait(desk.pool.aclose())
    all_end(desk)


def test_a_server_that_crashes_takes_its_child_along(desk):
    desk.add()
    desk.call("s__dig_in")
    assert desk.call("s__crash").status == "unknown"
    all_end(desk)


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "return"])
def test_servers_do_not_outlive_a_process_that_never_closes_them(desk, ending):
    script = f"""
import asyncio, os
from reeve.core.mcp_servers import McpServer
from reeve.tools.upstream.pool import Upstreams
async def main():
    entry = McpServer(command={upstreams.command(desk.folder)!r}, only=("dig_in",))
    [tool] = await Upstreams(lambda: dict(s=entry), env=os.environ, secret=str).tools(print)
    await tool.run(dict(), None)
    {ending}
asyncio.run(main())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""
    all_end(desk)
