import asyncio

import pytest
from support.embedding import begin, eventually
from support.installation import plan, sh
from support.sshd import Fleet

from reeve.testing import call


@pytest.fixture(scope="module")
def fleet(need):
    with Fleet(need("sshd")) as started:
        for name in ("web1", "web2", "web3", "down"):
            started.start(name)
        started.servers[-1].stop()
        yield started


@pytest.fixture
def web(reeve, fleet):
    """Three hosts in the group `web`, each with an empty home. `all` has one more, which is down."""
    *up, down = fleet.servers
    for path in (path for server in up for path in server.home.iterdir()):
        path.unlink()
    reeve.configure("".join(server.toml(groups=["web", "all"]) for server in up) + down.toml(groups=["all"]))
    return up


def touched(web, name="made"):
    return [server.name for server in web if (server.home / name).exists()]


def test_a_read_runs_everywhere_and_identical_output_is_folded(reeve, embedded, web):
    for server, version in zip(web, "121", strict=True):
        (server.home / "version").write_text(f"v{version}\n")
    embedded.run(sh("cat ~/version", host="all"))
    [result] = reeve.model.results()
    assert result.startswith("done: web1, web2, web3; failed: down\n")
    assert "[web1, web3: done]\nexit status 0\nv1\n[web2: done]\nexit status 0\nv2\n[down: failed]" in result


@pytest.mark.parametrize(
    ("options", "summary", "changed"),
    [
        ({}, "failed: web1; untouched: web2, web3", ["web1"]),
        ({"batch": 2}, "done: web2; failed: web1; untouched: web3", ["web1", "web2"]),
        ({"max_failures": 1}, "done: web2, web3; failed: web1", ["web1", "web2", "web3"]),
    ],
)
def test_a_change_stops_when_more_checks_fail_than_may(reeve, embedded, web, options, summary, changed):
    (web[0].home / "sick").touch()
    parked = embedded.run(sh("touch ~/made", host="web", check="test ! -e ~/sick", **options))
    action, check = embedded.request(parked).context.plan
    assert (action.context.hosts, check.context.command) == (("web1", "web2", "web3"), "test ! -e ~/sick")
    assert not touched(web)
    assert embedded.approve(parked).status == "done"
    assert reeve.model.results()[0].split("\n")[0] == summary
    assert touched(web) == changed


def test_an_edit_that_cannot_be_made_on_one_host_touches_none(reeve, embedded, web):
    for server in web[:2]:
        (server.home / "conf").write_text("old\n")
    embedded.run(call("edit_file", host="web", path="~/conf", old="old", new="new"), allow="change")
    assert "No host was touched. web3:" in reeve.model.results()[0]
    assert (web[0].home / "conf").read_text() == "old\n"


def test_a_rule_about_one_host_denies_the_whole_call(reeve, embedded, web):
    (reeve.home / "policy.toml").write_text('[[rule]]\nname = "no"\nwhen = \'host == "web3"\'\nthen = "deny"\n')
    embedded.run(sh("touch ~/made", host="web"), allow="change")
    assert reeve.model.results()[0].startswith("Denied")
    assert not touched(web)


def test_a_host_that_joins_the_group_after_the_request_is_not_covered(reeve, embedded, web):
    reeve.configure("".join(server.toml(groups=["web"]) for server in web[:2]))
    parked = embedded.run(plan(sh("touch ~/made", host="web")))
    reeve.configure("".join(server.toml(groups=["web"]) for server in web))
    again = embedded.approve(parked)
    assert embedded.request(again).context.hosts == ("web1", "web2", "web3")
    assert not touched(web)


def test_a_connection_lost_in_mid_command_is_unknown_and_ends_the_rollout(reeve, embedded, web):
    cut = f"echo ran >> ~/made; kill -KILL -- $(pgrep -P {web[0].process.pid} | sed 's/^/-/'); sleep 1"
    (reeve.root / "cut.sh").write_text(cut)
    embedded.run(sh(f"bash {reeve.root}/cut.sh", host="web"), allow="opaque")
    [result] = reeve.model.results()
    assert result.startswith("unknown: web1; untouched: web2, web3")
    assert (web[0].home / "made").read_text() == "ran\n"
    assert touched(web) == ["web1"]


def test_a_sandboxed_thread_cannot_leave_over_ssh(reeve, embedded, web, need):
    need("bwrap")
    embedded.run(sh("touch ~/made", host="web1"), allow="change", sandbox="workspace-write")
    assert "outside the sandbox" in reeve.model.results()[0]
    assert not touched(web)


def test_a_remote_job_is_read_and_stopped_by_later_drivers(reeve, embedded, web):
    started = embedded.run(sh("echo up; sleep 60", host="web1", background=True))
    [job] = embedded.state(started).jobs
    embedded.run(call("read_output", id=job, wait_s=0.3), call("stop_job", id=job), thread=started.thread_id)
    assert reeve.model.results()[1:] == ["still running\nup", "stopped before it finished\nup"]


def test_jobs_cannot_be_rolled_out_because_nothing_would_wait_for_them(reeve, embedded, web):
    job = {"command": "touch ~/made", "host": "web", "background": True}
    embedded.run(sh(**job), sh(**job, batch=3, check="true"), allow="change")
    assert all("No host was touched. Nothing waits for a job" in result for result in reeve.model.results())
    assert not touched(web)
    embedded.run(sh(**job, batch=3), allow="change")
    assert reeve.model.results()[0].count("started as a job") == 3


def test_a_remote_command_can_be_stopped_while_the_config_is_broken(reeve, embedded, web):
    async def work(node):
        turn = await begin(node, reeve.work, allow="change")
        follower = asyncio.create_task(node.follow(turn, "park"))
        await eventually(lambda: touched(web))
        (reeve.home / "config.toml").write_text("[half an edit")
        await node.threads.interrupt(turn)
        return await follower

    reeve.script(sh("touch ~/made; sleep 60", host="web1"))
    [stopped] = embedded.state(embedded.do(work)).calls.values()
    assert stopped.finished.status == "stopped"
