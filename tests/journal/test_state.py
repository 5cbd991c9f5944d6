import msgspec
from hypothesis import given
from hypothesis import strategies as st

from reeve.agents.builtin.compaction import cut_point
from reeve.core import events as ev
from reeve.core.config import Profile
from reeve.core.conversation import Call, CallResult, Prompt, Reply, Usage
from reeve.journal.state import ThreadState


@st.composite
def threads(draw):
    """A turn whose calls finish in any order, with steering arriving at any moment."""
    events = [ev.TurnStarted("t", "")]
    for step in range(draw(st.integers(1, 6))):
        calls = tuple(Call(f"c{step}-{number}", "tool", {}) for number in range(draw(st.integers(1, 4))))
        group = [ev.CallFinished(call.id, "ok", "x" * draw(st.integers(0, 400))) for call in calls]
        steering = [ev.Steered("t", f"s{step}", "person")] * draw(st.integers(0, 1))
        events += [ev.Replied("t", "m", Reply("", calls), Usage(1, 1)), *draw(st.permutations(group + steering))]
        events += [ev.SteeringDelivered(1)] * len(steering)
    return [ev.ThreadStarted(None, "/", "", ""), ev.TurnQueued("t", "task", ev.Setup(), Profile(), ""), *events]


def fold(events):
    stored = [msgspec.json.decode(msgspec.json.encode(event), type=ev.Event) for event in events]
    return ThreadState("th", (ev.Record("th", seq, "", event, "") for seq, event in enumerate(stored, 1)))


def unanswered(history):
    """The calls still owed a result. Nothing may come between a reply and its results, in their order."""
    owed = []
    for message in history:
        if isinstance(message, CallResult):
            assert owed.pop(0) == message.call_id
        else:
            assert not owed
            owed = [call.id for call in message.calls] if isinstance(message, Reply) else []
    return owed


@given(threads())
def test_at_every_moment_the_history_is_valid_and_only_grows(events):
    earlier = []
    for count in range(3, len(events) + 1):
        state = fold(events[:count])
        assert bool(unanswered(state.history)) == any(turn.open_calls for turn in state.turns.values())
        assert state.history[: len(earlier)] == earlier
        earlier = state.history
    assert [message.text for message in earlier if isinstance(message, Prompt)] == state.instructions


@given(threads(), st.integers(1, 8000))
def test_compaction_never_parts_a_call_from_its_result(events, room):
    history = fold(events).history
    dropped = cut_point(history, [len(message.text) + 1 for message in history], room)
    compacted = fold([*events, ev.Compacted("t", "m", "summary", dropped, Usage())]).history
    assert compacted == [Prompt("summary"), *history[dropped:]]
    assert dropped > 0
    assert not unanswered(compacted)
