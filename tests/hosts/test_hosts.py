"""Which host a name means, and what may happen before a call to it is allowed."""

import os

import pytest
from support.sshd import Fleet
from support.tool_calls import Bench

from reeve.core.config import HostEntry, groups_by_host, parse_config
from reeve.core.errors import ConfigError, ReeveError
from reeve.hosts.hosts import Hosts

ENTRIES = {
    "web2": HostEntry(ssh="deploy@web2.invalid", groups=("web", "prod")),
    "web1": HostEntry(ssh="deploy@web1.invalid", groups=("web",)),
}


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path, dict(ENTRIES)) as bench:
        yield bench


def test_a_group_has_members_in_the_configs_order_and_is_no_host(bench):
    assert [bench.hosts.members(name) for name in ("web", "web1", "local", None)] == [("web2", "web1"), *[None] * 3]
    with pytest.raises(ReeveError, match="`web` is a group"):
        bench.hosts.get("web")


def test_a_host_is_known_by_its_name_or_its_destination(bench):
    place = bench.hosts.get("deploy@web2.invalid", become=True).place
    assert (place.host, place.groups, place.become) == ("web2", ("web", "prod"), True)
    assert groups_by_host(ENTRIES)["deploy@web2.invalid"] == groups_by_host(ENTRIES)["web2"] == ("web", "prod")


@pytest.mark.parametrize("name", ["WEB1", "root@web1", "web1.invalid"])
def test_another_spelling_of_a_listed_host_is_not_taken_for_a_new_one(bench, name):
    with pytest.raises(ReeveError, match="as `web1`"):
        bench.hosts.get(name)


@pytest.mark.parametrize("name", ["-v", "a@-v", "a b", "a;b", "$(a)", "a\n", "%h", "a,b", ""])
def test_a_name_that_is_no_destination_is_refused(bench, name):
    with pytest.raises(ReeveError, match="not the name of a host"):
        bench.hosts.get(name)


def test_become_does_not_leave_a_sandbox(bench):
    hosts = Hosts("/", {}, entries=dict, secret=str, local=bench.hosts.get(None))
    assert hosts.get("local") is bench.hosts.get(None)
    with pytest.raises(ReeveError, match="sandbox"):
        hosts.get(None, become=True)


def test_an_approval_is_bound_to_the_entry_and_to_what_the_ssh_config_makes_of_it(tmp_path, need):
    need("ssh")
    config, states = tmp_path / "config", []
    for number, (port, user) in enumerate([(1, "a"), (1, "a"), (2, "a"), (1, "b")]):
        config.write_text(f"Host alias\n HostName 127.0.0.1\n Port {port}\n")
        (root := tmp_path / str(number)).mkdir()
        with Bench(root, {"web": HostEntry(ssh=f"{user}@alias", ssh_options=("-F", str(config)))}) as bench:
            states.append(bench.describe("run_command", host="web", command="true").state)
    assert states[0] == states[1]
    assert len(set(states)) == 3


def test_an_unlisted_host_is_contacted_only_to_run_and_loses_nothing_unkept(bench, need):
    with Fleet(need("sshd")) as fleet:
        stray = fleet.start("stray")
        wrapper = bench.tmp / "ssh"
        wrapper.write_text(f'#!/bin/sh\ntouch {bench.tmp}/used\nexec {need("ssh")} -F {fleet.config} "$@"\n')
        wrapper.chmod(0o755)
        bench.env["PATH"] = f"{bench.tmp}:{bench.env['PATH']}"
        os.mkfifo(stray.home / "fifo")
        calls = {
            "run_command": {"command": "true", "cwd": "/"},
            "write_file": {"path": "~/file", "content": "a"},
            "edit_file": {"path": "~/file", "old": "a", "new": "b"},
            "read_file": {"path": "~/file"},
            "remove_path": {"path": "~/file"},
        }
        for tool, arguments in calls.items():
            action = bench.describe(tool, host="stray", **arguments)
            assert (*action.parts, *action.scripts)[0].place.host == "stray"
        assert not (bench.tmp / "used").exists()
        assert {bench.call(tool, host="stray", **arguments).status for tool, arguments in calls.items()} == {"ok"}
        with pytest.raises(ReeveError, match="cannot be kept for undo"):
            bench.call("remove_path", host="stray", path="~/fifo")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[hosts.local]\nssh = "a"', "reserved"),
        ('[hosts.a]\nssh = "a"\ngroups = ["Local"]', "reserved"),
        ('[hosts.a]\nssh = "a"\n[hosts.b]\nssh = "b"\ngroups = ["a"]', "also the name of a host"),
        ('[hosts."a b"]\nssh = "a"', "cannot be a name"),
        ('[hosts.a]\nssh = "-p 22 a"', "Options go in `ssh_options`"),
        ('[hosts.a]\nssh = "a"\nssh_options = ["other"]', "'other' is not an option"),
        ('[hosts.a]\nssh = "a"\nssh_options = ["-p"]', "-p lacks its value"),
        ('[hosts.a]\nssh = "a"\nssh_options = ["-N"]', "cannot use ssh with -N"),
    ],
)
def test_the_config_refuses_what_could_not_work(text, cause):
    with pytest.raises(ConfigError, match=cause):
        parse_config(text, "config.toml")
