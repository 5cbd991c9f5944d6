import asyncio
import threading

import pytest
from support.embedding import begin, eventually
from support.installation import sh

from reeve.core.errors import ReeveError
from reeve.core.home import Home
from reeve.core.launch import LaunchError
from reeve.runtime.hooks import Hooks
from reeve.runtime.node import Node
from reeve.testing import calls, fail, say

WAITS = "touch started; until [ -e go ]; do sleep 0.02; done; echo finished"


def said(model):
    return [it["content"] for it in model.requests[-1].body["messages"] if it["role"] == "user"]


def while_a_command_runs(reeve, embedded, act, *steps):
    """Returns the turn's result and whatever `act` does."""

    async def work(node):
        turn = await begin(node, reeve.work, allow="opaque")
        follower = asyncio.create_task(node.follow(turn, "park"))
        await eventually((reeve.work / "started").exists)
        acted = await act(node, node.journal.turn(turn))
        return await follower, acted

    reeve.script(*steps)
    return embedded.do(work)


def test_the_next_turn_has_the_history_and_the_options_of_the_last(reeve, embedded):
    first = embedded.run(say("One."), prompt="First", allow="change")
    second = embedded.run(sh("touch made"), say("Two."), prompt="Second", thread=first.thread_id)
    assert (second.text, second.usage.input_tokens, said(reeve.model)) == ("Two.", 20, ["First", "Second"])


def test_steering_joins_the_history_after_the_running_calls_result(reeve, embedded):
    async def steer(node, turn):
        await node.threads.steer(node.store.state(turn.thread_id), "Only staging.")
        (reeve.work / "go").touch()

    while_a_command_runs(reeve, embedded, steer, sh(WAITS))
    assert [it["role"] for it in reeve.model.requests[-1].body["messages"][-2:]] == ["tool", "user"]
    assert said(reeve.model) == ["Go", "Only staging."]


def test_steering_that_arrives_during_the_answer_is_not_lost(reeve, embedded):
    def answer(_):
        embedded.do(
            lambda node: node.threads.steer(node.store.state(node.journal.threads()[0].id), "And the database?")
        )
        return say("The web tier is fine.")

    done = embedded.run(answer, say("So is the database."))
    assert done.text == "So is the database."
    with pytest.raises(ReeveError, match="No turn is under way"):
        embedded.do(lambda node: node.threads.steer(node.store.state(done.thread_id), "Late"))


def test_a_prompt_to_a_working_thread_waits_its_turn_unless_it_is_called_off(reeve, embedded):
    async def queue(node, turn):
        dropped, kept = [await begin(node, reeve.work, text, turn.thread_id) for text in ("Never mind", "Next")]
        await node.threads.interrupt(dropped)
        (reeve.work / "go").touch()
        return await node.follow(dropped, "park"), await node.follow(kept, "park")

    first, (dropped, kept) = while_a_command_runs(reeve, embedded, queue, sh(WAITS), say("One."), say("Two."))
    assert (first.text, dropped.status, kept.text, said(reeve.model)) == ("One.", "interrupted", "Two.", ["Go", "Next"])


def test_an_interrupt_stops_the_command_and_every_call_gets_a_result(reeve, embedded):
    steps = calls(sh(f"echo so far; {WAITS}"), sh("touch never"))
    result, _ = while_a_command_runs(reeve, embedded, lambda node, turn: node.threads.interrupt(turn.id), steps)
    assert result.status == "interrupted"
    assert embedded.run(thread=result.thread_id, prompt="").status == "done"
    assert reeve.model.results() == ["stopped before it finished\nso far", "Not run. The turn was interrupted."]
    assert not (reeve.work / "never").exists()


def test_an_interrupt_ends_a_stalled_model_request(reeve, embedded):
    release = threading.Event()

    def stall(_):
        (reeve.work / "started").touch()
        release.wait(60)
        return sh("touch never")

    result, _ = while_a_command_runs(reeve, embedded, lambda node, turn: node.threads.interrupt(turn.id), stall)
    release.set()
    assert (result.status, embedded.state(result).calls) == ("interrupted", {})


def test_interrupting_a_parked_turn_cancels_its_request(embedded):
    parked = embedded.run(sh("touch made"))
    embedded.do(lambda node: node.threads.interrupt(parked.turn_id))
    assert (embedded.follow(parked).status, embedded.request(parked).status) == ("interrupted", "cancelled")


def test_a_new_prompt_cancels_even_an_approval_that_was_not_used_yet(reeve, embedded):
    parked = embedded.run(sh("touch made"))
    embedded.respond(parked)
    assert embedded.run(prompt="Wait, no.", thread=parked.thread_id).status == "done"
    assert reeve.model.results() == ["Not run. The user sent a new prompt instead."]
    assert not (reeve.work / "made").exists()


def test_a_fork_takes_the_history_and_leaves_the_request_with_the_original(reeve, embedded):
    first = embedded.run(say("One."), prompt="First")
    parked = embedded.run(sh("echo ran >> count"), prompt="Second", thread=first.thread_id)
    whole = embedded.do(lambda node: node.threads.fork(first.thread_id)).id
    early = embedded.do(lambda node: node.threads.fork(first.thread_id, after_turn=first.turn_id)).id
    assert embedded.run(prompt="Third", thread=whole).status == "done"
    assert said(reeve.model) == ["First", "Second", "Third"]
    embedded.run(prompt="Other", thread=early)
    assert said(reeve.model) == ["First", "Other"]
    embedded.approve(parked)
    assert (reeve.work / "count").read_text() == "ran\n"


def test_after_the_model_fails_the_thread_carries_on_without_running_anything_again(reeve, embedded):
    failed = embedded.run(sh("echo ran >> count"), fail(401, "bad key"), allow="change")
    assert (failed.status, failed.failure.kind) == ("failed", "unauthenticated")
    assert embedded.run(say("Counted."), thread=failed.thread_id, prompt="").text == "Counted."
    assert (reeve.work / "count").read_text() == "ran\n"


def test_agent_sockets_come_from_the_process_that_resumes(reeve, embedded):
    reeve.env |= {"SSH_AUTH_SOCK": "/old", "STAGE": "old"}
    parked = embedded.run(sh("printenv SSH_AUTH_SOCK STAGE > seen"))
    reeve.env |= {"SSH_AUTH_SOCK": "/new", "STAGE": "new"}
    embedded.approve(parked)
    assert (reeve.work / "seen").read_text() == "/new\nold\n"


def test_many_threads_run_at_once_in_one_process(reeve, embedded):
    def step(model):
        return say("Done.") if model.requests[-1].raw.count(b"exit status 0") else sh("echo hello")

    async def work(node):
        turns = [await begin(node, reeve.work) for _ in range(8)]
        return await asyncio.gather(*(node.follow(turn, "park") for turn in turns))

    reeve.script(*[step] * 16)
    assert {result.status for result in embedded.do(work)} == {"done"}


@pytest.mark.parametrize(
    ("options", "stage", "reason"),
    [
        ({"model": "nobody/m"}, "provider", "model_unusable"),
        ({"max_cost": 1.0}, "provider", "model_unpriced"),
        ({"agent": "nobody"}, "admission", "unknown_agent"),
        ({"secrets": ["nobody"]}, "admission", "secret_missing"),
    ],
)
def test_what_would_stop_a_turn_is_found_before_anything_is_stored(embedded, options, stage, reason):
    with pytest.raises(LaunchError) as raised:
        embedded.run(**options)
    error = raised.value
    assert (error.kind, error.launch.reason, error.launch.policy_source) == (f"launch_{stage}", reason, "request")
    assert "nobody" not in error.message
    assert embedded.look(lambda node: node.journal.threads()) == []


def test_an_interrupt_that_comes_just_before_a_request_is_not_lost(reeve):
    async def session():
        async def interrupt(request):
            await node.threads.interrupt(request.turn_id)

        async with Node(Home(reeve.home), reeve.env, Hooks(review_approval=interrupt)) as node:
            return await node.follow(await begin(node, reeve.work), "park"), node.journal.pending()

    reeve.script(sh("touch made"))
    result, pending = asyncio.run(session())
    assert (result.status, pending) == ("interrupted", [])
