import os
import signal

from support.installation import PARKED, fake_token, sh, until

from reeve.core.placeholders import placeholders_in
from reeve.testing import call, say

DELEGATE = call("delegate", prompt="Find out")


def test_a_child_has_a_fresh_history_and_the_parent_gets_only_its_answer(reeve, embedded):
    done = embedded.run(DELEGATE, sh("echo noise"), say("The disk."), say("It is the disk."), prompt="Why so slow?")
    _, child_first, _, parent_last = reeve.model.requests
    assert b"Why so slow?" not in child_first.raw
    assert b'"delegate"' not in child_first.raw
    assert b"noise" not in parent_last.raw
    assert reeve.model.results()[0].endswith("ended: done.\nThe disk.")
    assert (done.text, done.usage.output_tokens) == ("It is the disk.", 20)


def test_a_childs_request_parks_the_parent_and_the_answer_resumes_both(reeve):
    reeve.script(DELEGATE, sh("echo ran >> count"), say("Counted."), say("All done."))
    parked = reeve.json("run", "Go", expect=PARKED)
    assert {row["status"] for row in reeve.json("threads", "list")["threads"]} == {"parked"}
    resumed = reeve("approve", *parked["pending"])
    assert resumed.stdout == "All done.\n"
    assert "$ echo ran >> count" in resumed.stderr
    assert (reeve.work / "count").read_text() == "ran\n"


def test_a_child_shares_its_parents_limits_and_permissions(reeve, embedded):
    failed = embedded.run(DELEGATE, sh("touch made"), sh("echo 2"), sh("echo 3"), max_steps=3, read_only=True)
    assert len(reeve.model.requests) == 3
    assert "limit of 3 steps" in failed.failure.message
    assert not (reeve.work / "made").exists()


def test_a_child_is_in_its_parents_sandbox(reeve, embedded, need):
    need("bwrap")
    embedded.run(DELEGATE, sh(f"touch inside {reeve.user}/outside"), allow="change", sandbox="workspace-write")
    assert (reeve.work / "inside").exists()
    assert not (reeve.user / "outside").exists()


def test_a_new_prompt_cancels_the_childs_request(reeve, embedded):
    parked = embedded.run(DELEGATE, sh("touch made"))
    assert embedded.run(say("Fine."), thread=parked.thread_id).text == "Fine."
    assert embedded.request(parked).status == "cancelled"
    assert "ended: interrupted" in reeve.model.results()[0]


def test_stopping_the_parent_after_a_crash_stops_the_childs_command(reeve):
    reeve.script(DELEGATE, sh("touch began; sleep 60"))
    driver = reeve.start("run", "Go", "--name", "parent", "--allow", "change")
    until((reeve.work / "began").exists)
    os.killpg(driver.pid, signal.SIGKILL)
    driver.wait()
    reeve("threads", "stop", "parent")
    assert [row["status"] for row in reeve.json("threads", "list")["threads"]] == ["interrupted"] * 2
    assert [entry["outcome"] for entry in reeve.json("audit", "list")["entries"]] == ["failed", "stopped"]


def test_a_child_can_use_its_parents_secret(reeve, embedded):
    def hand_over(model):
        return call("delegate", prompt=f"Store {model.results()[0].split()[0]}")

    def store(model):
        [placeholder] = placeholders_in(model.requests[-1].body["messages"][-1]["content"])
        return call("write_file", path="key", content=placeholder)

    done = embedded.approve(embedded.run(call("generate_secret"), hand_over, store))
    assert done.status == "done"
    assert len((reeve.work / "key").read_text()) == 32


def test_the_parent_can_use_a_secret_that_only_its_child_saw(reeve, embedded):
    (reeve.work / ".env").write_text(f"TOKEN={fake_token()}\n")

    def use(model):
        [placeholder] = placeholders_in(model.results()[0])
        return call("edit_file", path=".env", old=placeholder, new=f"{placeholder}\nA=1")

    embedded.run(DELEGATE, sh("cat .env"), lambda model: say(model.results()[0]), use, allow="change")
    assert (reeve.work / ".env").read_text() == f"TOKEN={fake_token()}\nA=1\n"
