import re
from pathlib import Path

from support.installation import fake_token, sh, until

from reeve.core.clock import now
from reeve.runtime import upkeep
from reeve.testing import call

WAITS = "echo early; until [ -e go ]; do sleep 0.02; done; echo late; exit 3"


def on_the_job(tool, **arguments):
    return lambda model: call(tool, id=re.search(r"call_\w+", model.results()[0])[0], **arguments)


def test_a_job_goes_on_between_drivers_and_its_outcome_is_kept(reeve, embedded):
    started = embedded.run(sh(WAITS, background=True), on_the_job("read_output", wait_s=0.3))
    assert reeve.model.results()[1] == "still running\nearly"
    assert reeve.json("audit", "list")["entries"][0]["outcome"] == "running"
    (reeve.work / "go").touch()
    embedded.run(on_the_job("read_output", wait_s=60), on_the_job("read_output"), thread=started.thread_id)
    assert reeve.model.results()[2:] == ["exit status 3\nearly\nlate"] * 2
    assert reeve.json("audit", "list")["entries"][0]["exit_status"] == 3


def test_a_running_jobs_output_is_redacted_and_never_ends_in_half_a_line(reeve, embedded):
    token = fake_token()
    (reeve.work / "log").write_text(f"key {token}\nkey {token[:20]}")
    embedded.run(
        sh("cat log; sleep 60", background=True), on_the_job("read_output", wait_s=0.5), on_the_job("stop_job")
    )
    assert "REEVE_SECRET_" in reeve.model.results()[1]
    assert token[:20] not in reeve.model.results()[1]


def test_stopping_a_change_halfway_is_a_change(reeve, embedded):
    parked = embedded.run(sh("touch made; sleep 60", background=True), on_the_job("stop_job"))
    again = embedded.approve(parked)
    assert embedded.request(again).title == "stop the job touch made; sleep 60"
    embedded.approve(again)
    assert reeve.model.results()[1] == "stopped before it finished"


def test_stopping_a_thread_ends_the_jobs_of_its_finished_turns(reeve, embedded):
    done = embedded.run(sh(WAITS, background=True))
    assert "Stopped" in reeve("threads", "stop", done.thread_id).stdout
    [job] = embedded.state(done).jobs.values()
    assert job.job_ended.status == "stopped"


def test_a_job_that_cannot_start_or_does_not_exist_says_so(reeve, embedded):
    embedded.run(sh("true", background=True, cwd="missing"), call("stop_job", id="x"), call("read_output", id="x"))
    unstarted, stop, read = reeve.model.results()
    assert unstarted.startswith("not run: working directory")
    assert "no job 'x'" in stop
    assert "no job or cut result 'x'" in read


def test_pruning_waits_for_a_job_and_leaves_no_spool(reeve, embedded):
    def prune():
        return embedded.do(lambda node: upkeep.prune(node.store, now(1)))

    done = embedded.run(sh(WAITS, background=True))
    [job] = embedded.state(done).jobs.values()
    spool = Path("/tmp", f"reeve-{job.call.id}")
    assert spool.exists()
    assert prune() == []
    (reeve.work / "go").touch()
    until(prune)
    until(lambda: not spool.exists())
