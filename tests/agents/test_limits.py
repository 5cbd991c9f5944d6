from support.installation import sh

from reeve.testing import calls


def test_the_step_limit_ends_the_turn_with_every_call_answered(reeve, embedded):
    result = embedded.run(*(sh(f"echo {number}") for number in range(9)), max_steps=3)
    assert (result.status, result.failure.kind, len(reeve.model.requests)) == ("failed", "resource_exhausted", 3)
    assert embedded.state(result).turns[result.turn_id].open_calls == []


def test_the_cost_limit_counts_across_a_parking(reeve, embedded):
    reeve.configure(provider="input_usd_per_mtok = 10\noutput_usd_per_mtok = 0")
    steps = [calls(sh(command), input_tokens=40_000) for command in ("touch a", "echo b", "echo c", "echo d")]
    result = embedded.approve(embedded.run(*steps, max_cost=1.0))
    assert "--max-cost" in result.failure.message
    assert (len(reeve.model.requests), round(result.usage.cost_usd, 2)) == (3, 1.2)


def test_the_time_limit_stops_the_running_command(reeve, embedded):
    first = embedded.run()  # so that loading the model's SDK does not count
    result = embedded.run(sh("sleep 100"), thread=first.thread_id, timeout="2s")
    assert result.failure.kind == "deadline_exceeded"
    assert [call.finished.status for call in embedded.state(result).calls.values()] == ["stopped"]


def test_an_agent_that_keeps_failing_is_warned_and_then_stopped(reeve, embedded):
    result = embedded.run(*[sh("date +%N; false"), sh("ls nothing")] * 20)
    assert "loop" in result.failure.message
    assert len(reeve.model.requests) == 7
    assert reeve.model.requests[-1].raw.count(b"you are repeating calls") == 1


def test_watching_something_change_is_no_loop(embedded):
    assert embedded.run(*[sh("date +%N")] * 15).status == "done"
