import pytest
from support.installation import sh

from reeve.testing import calls, fail, say

TASK = "Audit the logs. Never restart db-7, whatever happens."


def working(count, notes):
    """Steps that make `count` calls, whatever requests for notes come between."""
    numbers = iter(range(count))

    def step(model):
        if not model.requests[-1].body.get("tools"):
            return notes
        number = next(numbers, None)
        return say("Done.") if number is None else sh(f"seq {number}000 {number}400")

    return [step] * (count * 3)


def with_tools(model):
    return [request for request in model.requests if request.body.get("tools")]


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_each_api_carries_a_turn_with_parallel_calls(reeve, embedded, api):
    reeve.configure(api=api)
    assert embedded.run(calls(sh("echo a"), sh("echo b"), text="Looking."), say("Both.")).text == "Both."
    assert reeve.model.results() == ["exit status 0\na", "exit status 0\nb"]


@pytest.mark.parametrize("notes", [say("The culprit is logrotate."), fail(400, "no")], ids=["notes", "no notes"])
def test_compaction_keeps_instructions_and_denials_and_spares_the_cache(reeve, embedded, notes):
    reeve.configure(provider="context_tokens = 14000")
    result = embedded.run(sh("touch forbidden"), *working(40, notes), prompt=TASK, on_ask="deny")
    requests = [request.body["messages"] for request in with_tools(reeve.model)]
    assert result.text == "Done."
    assert max(len(request.raw) for request in reeve.model.requests) < 14000 * 4
    summary = requests[-1][1]["content"]
    assert TASK in summary
    assert "denied: touch forbidden" in summary
    assert ("logrotate" in summary) == hasattr(notes, "text")
    rewrites = sum(later[: len(earlier)] != earlier for earlier, later in zip(requests, requests[1:], strict=False))  # noqa: RUF007
    assert 1 <= rewrites <= 6
    assert all(messages[0] == requests[0][0] for messages in requests)


def test_the_providers_own_count_brings_compaction_on(reeve, embedded):
    reeve.configure(provider="context_tokens = 100000")
    embedded.run(sh("echo a"), calls(sh("echo b"), input_tokens=90_000), say("Notes."), say("Done."))
    assert [bool(request.body.get("tools")) for request in reeve.model.requests] == [True, True, False, True]


def test_a_request_refused_as_too_long_is_compacted_and_sent_again(reeve, embedded):
    too_long = fail(400, "This model's maximum context length is 8192 tokens.")
    steps = [sh(f"seq {number}000 {number}900") for number in range(1, 5)]
    assert embedded.run(*steps, too_long, say("Notes."), say("Done."), prompt=TASK).text == "Done."
    refused, accepted = with_tools(reeve.model)[-2:]
    assert len(accepted.raw) < len(refused.raw)
    assert TASK.encode() in accepted.raw


def test_a_request_that_can_never_fit_fails_clearly(embedded):
    assert "too long" in embedded.run(*[fail(400, "maximum context length exceeded")] * 9).failure.message
