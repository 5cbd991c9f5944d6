import asyncio

import pytest
from support.embedding import begin, eventually
from support.installation import sh, until

from reeve.core.errors import ReeveError
from reeve.core.interactions import QuestionAnswer
from reeve.testing import call

QUESTIONS = [{"prompt": "Where?", "options": ["eu", {"label": "us", "description": "Virginia"}]}, {"prompt": "Why?"}]
WHY = QuestionAnswer("q2", text="latency")


def kind_of_failure(embedded, work):
    with pytest.raises(ReeveError) as caught:
        embedded.do(lambda node: work(node.interactions))
    return caught.value.kind


def test_only_an_offered_option_counts_and_only_the_first(embedded):
    [pending] = embedded.run(sh("rm -r data")).pending
    for option in ("allow_always", "yes"):
        assert kind_of_failure(embedded, lambda inbox, it=option: inbox.respond(pending, it)) == "invalid_argument"
    assert kind_of_failure(embedded, lambda inbox: inbox.answer(pending, [WHY])) == "invalid_argument"
    assert embedded.do(lambda node: node.interactions.respond(pending, "reject_once")).status == "rejected"
    assert kind_of_failure(embedded, lambda inbox: inbox.respond(pending, "allow_once")) == "failed_precondition"
    assert kind_of_failure(embedded, lambda inbox: inbox.cancel("ask_0")) == "not_found"


def test_a_dismissed_request_does_not_run(reeve, embedded):
    parked = embedded.run(sh("touch made"))
    embedded.do(lambda node: node.interactions.cancel(parked.pending[0]))
    assert embedded.follow(parked).status == "done"
    assert "dismissed" in reeve.model.results()[0]
    assert not (reeve.work / "made").exists()


def test_a_clarification_needs_one_real_answer_for_each_question(reeve, embedded):
    parked = embedded.run(call("ask_user", questions=QUESTIONS))
    [pending] = parked.pending
    assert embedded.request(parked).questions[0].options[1].description == "Virginia"
    for wrong in ([WHY], [WHY, WHY], [QuestionAnswer("q1"), WHY], [QuestionAnswer("q1", ("mars",)), WHY]):
        assert kind_of_failure(embedded, lambda inbox, it=wrong: inbox.answer(pending, it)) == "invalid_argument"
    assert kind_of_failure(embedded, lambda inbox: inbox.respond(pending, "allow_once")) == "invalid_argument"
    embedded.do(lambda node: node.interactions.answer(pending, [WHY, QuestionAnswer("q1", ("eu", "us"), "both")]))
    embedded.follow(parked)
    assert reeve.model.results() == ["Q: Where?\nA: eu; us; both\nQ: Why?\nA: latency"]


def test_declining_a_question_passes_the_reason_on(reeve, embedded):
    parked = embedded.run(call("ask_user", questions=QUESTIONS))
    embedded.do(lambda node: node.interactions.refuse(parked.pending[0], "You decide."))
    embedded.follow(parked)
    assert "You decide." in reeve.model.results()[0]


def test_a_request_expires_with_no_process_there_and_that_denies(reeve, embedded):
    parked = embedded.run(sh("touch made"), approval_ttl="2s")
    until(lambda: embedded.request(parked).status == "expired")
    assert embedded.look(lambda node: node.interactions.page().interactions) == []
    assert (
        kind_of_failure(embedded, lambda inbox: inbox.respond(parked.pending[0], "allow_once")) == "failed_precondition"
    )
    assert embedded.follow(parked).status == "done"
    assert "in time" in reeve.model.results()[0]
    assert not (reeve.work / "made").exists()


def test_a_waiter_gives_up_when_the_request_expires(reeve, embedded):
    assert embedded.run(sh("touch made"), approval_ttl=0.1, on_ask="wait").status == "done"
    assert "in time" in reeve.model.results()[0]


def test_a_waiter_shows_as_connected_and_goes_on_after_an_answer(reeve, embedded):
    async def work(node):
        waiter = asyncio.create_task(node.follow(await begin(node, reeve.work), "wait"))
        [request] = await eventually(lambda: node.interactions.page().interactions)
        await node.interactions.respond(request.id, "allow_once")
        return request.agent_disconnected, (await waiter).status

    reeve.script(sh("touch made"))
    assert embedded.do(work) == (False, "done")


def test_the_list_is_oldest_first_filters_and_pages_across_restarts(embedded):
    parked = [embedded.run(step) for step in (sh("touch a"), call("ask_user", questions=QUESTIONS), sh("touch b"))]
    ids = [result.pending[0] for result in parked]

    def page(**filters):
        found = embedded.look(lambda node: node.interactions.page(**filters))
        return [it.id for it in found.interactions], found.next_cursor

    assert page(threads=[parked[2].thread_id, parked[1].thread_id]) == (ids[1:], None)
    assert page(turns=[parked[0].turn_id, parked[1].turn_id], kinds=["permission"]) == (ids[:1], None)
    first, cursor = page(limit=1)
    embedded.respond(parked[0])
    assert (first, page(limit=2, cursor=cursor)) == (ids[:1], (ids[1:], None))
    with pytest.raises(ReeveError, match="cursor"):
        page(cursor="c0ffee")


def test_a_script_that_an_agent_runs_cannot_answer(reeve, embedded):
    victim = embedded.run(sh("touch made"))
    (reeve.work / "helpful.sh").write_text(f"reeve approve {victim.pending[0]} --no-resume")
    embedded.run(sh("sh helpful.sh"), allow="opaque")
    assert "A person has to" in reeve.model.results()[0]
    assert embedded.request(victim).status == "pending"
