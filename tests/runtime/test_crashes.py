"""Real processes, really killed."""

import json
import os
import random
import resource
import signal
import time

import pytest
from support.installation import PARKED, sh, until

from reeve.testing import say

WAITS = "echo ran >> count; until [ -e go ]; do sleep 0.02; done; echo applied-$((6 * 7)); exit 93"


def killed_in_a_command(reeve):
    reeve.script(sh(WAITS), say("Done."))
    driver = reeve.start("run", "Apply", "--name", "apply", "--allow", "opaque")
    until((reeve.work / "count").exists)
    os.killpg(driver.pid, signal.SIGKILL)
    driver.wait()


@pytest.mark.parametrize("prompt", [[], ["And then?"]])
def test_a_command_outlives_its_driver_and_its_true_outcome_is_recovered(reeve, prompt):
    killed_in_a_command(reeve)
    assert "running (no driver)" in reeve("threads", "list").stdout
    resumed = reeve.start("resume", "apply", *prompt, "--json")
    until(lambda: list((reeve.home / "locks").iterdir()) and reeve.json("threads", "list")["threads"][0]["driven"])
    (reeve.work / "go").touch()
    assert json.loads(resumed.communicate()[0])["text"] == "Done."
    assert reeve.model.results() == ["exit status 93\napplied-42"]
    assert (reeve.work / "count").read_text() == "ran\n"


def test_with_no_driver_whoever_interrupts_stops_the_command(reeve):
    killed_in_a_command(reeve)
    assert reeve.json("threads", "stop", "apply")["status"] == "interrupted"
    assert reeve.json("resume", "apply")["status"] == "done"
    assert reeve.model.results() == ["stopped before it finished"]


@pytest.mark.parametrize("how", ["Ctrl-C", "another process"])
def test_an_interrupted_run_exits_130_and_can_be_resumed(reeve, how):
    reeve.script(sh(WAITS), say("Done."))
    driver = reeve.start("run", "Apply", "--name", "apply", "--allow", "opaque")
    until((reeve.work / "count").exists)
    driver.send_signal(signal.SIGINT) if how == "Ctrl-C" else reeve("threads", "stop", "apply")
    assert "reeve resume th_" in driver.communicate()[1]
    assert driver.returncode == 130
    assert reeve.json("resume", "apply")["text"] == "Done."
    assert (reeve.work / "count").read_text() == "ran\n"


def test_of_racing_answers_one_wins_and_the_command_runs_at_most_once(reeve, embedded):
    [pending] = embedded.run(sh("echo ran >> count")).pending
    racers = [reeve.start(verb, pending, "--json") for verb in ("approve", "deny", "approve", "approve")]
    results = [json.loads(racer.communicate()[0]) for racer in racers]
    assert sorted(it.get("status") or it["error"]["kind"] for it in results) == ["done", *["failed_precondition"] * 3]
    ran = (reeve.work / "count").read_text() if (reeve.work / "count").exists() else ""
    assert ran == ("" if "status" in results[1] else "ran\n")


def test_a_request_outlives_its_waiter(reeve):
    reeve.script(sh("echo ran >> count"), say("Counted."))
    waiter = reeve.start("run", "Count", "--on-ask", "wait")
    [request] = until(reeve.pending)
    assert not request["agent_disconnected"]
    waiter.kill()
    waiter.wait()
    assert reeve.pending()[0]["agent_disconnected"]
    assert reeve.json("approve", request["id"])["text"] == "Counted."
    assert (reeve.work / "count").read_text() == "ran\n"


def test_kills_at_random_moments_run_each_command_exactly_once(reeve):
    steps, rng = 60, random.Random(5)

    def next_step(model):
        done = len(model.results())
        return sh(f"echo {done} >> count") if done < steps else say("Done.")

    reeve.script(*[next_step] * (steps * 2))
    command = ["run", "Count", "--name", "count", "--allow", "change"]
    for _ in range(6):
        before, driver = len(reeve.model.requests), reeve.start(*command)
        until(lambda before=before, driver=driver: len(reeve.model.requests) > before or driver.poll() is not None)
        time.sleep(rng.uniform(0, 0.06))
        driver.kill()
        driver.wait()
        command = ["resume", "count"]
    assert reeve.json(*command)["text"] == "Done."
    assert (reeve.work / "count").read_text().split() == [str(number) for number in range(steps)]
    assert reeve.json("audit", "verify")["ok"]


def test_when_intent_cannot_be_stored_nothing_runs_and_the_thread_resumes_later(reeve):
    def fill_the_disk(_):
        resource.prlimit(driver.pid, resource.RLIMIT_FSIZE, ((reeve.home / "journal.db-wal").stat().st_size,) * 2)
        return sh("echo ran >> count")

    if not hasattr(resource, "prlimit"):
        pytest.skip("this system cannot limit another process")
    reeve.script(fill_the_disk, sh("echo ran >> count"))
    driver = reeve.start("run", "Count", "--name", "count", "--allow", "change", "--json")
    message = json.loads(driver.communicate()[0])["error"]["message"]
    assert (driver.returncode, "space" in message, "reeve resume" in message) == (1, True, True)
    assert not (reeve.work / "count").exists()
    assert reeve.json("resume", "count")["status"] == "done"
    assert (reeve.work / "count").read_text() == "ran\n"


@pytest.mark.parametrize(
    ("name", "content", "word"),
    [
        ("master.key", "0" * 64, "not the master key"),
        ("master.key", None, "Put the key back"),
        ("journal.db", "x" * 9000, "damaged"),
    ],
    ids=["wrong key", "no key", "damaged journal"],
)
def test_a_broken_home_gives_one_message_and_loses_nothing(reeve, embedded, name, content, word):
    [pending] = embedded.run(sh("touch made")).pending
    (reeve.home / name).rename(reeve.root / name)
    if content:
        (reeve.home / name).write_text(content)
    [line] = reeve("approve", pending, expect=1).stderr.splitlines()
    assert word in line
    (reeve.root / name).replace(reeve.home / name)
    assert embedded.look(lambda node: node.interactions.get(pending)).status == "pending"


def test_a_wrong_address_for_the_model_gives_one_message_and_the_thread_resumes(reeve):
    config = reeve.home / "config.toml"
    config.write_text(config.read_text().replace("/v1", "/nowhere"))
    failed = reeve("run", "Hello", "--name", "hello", expect=1)
    assert reeve.model.url in failed.stderr.splitlines()[-1]
    reeve.configure()
    reeve.script(sh("touch made"))
    assert reeve.json("resume", "hello", expect=PARKED)["status"] == "parked"
