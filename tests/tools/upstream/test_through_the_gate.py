from support import upstreams
from support.installation import fake_token

from reeve.core.placeholders import placeholders_in
from reeve.testing import call, say


def test_a_secret_is_hidden_in_a_result_and_restored_in_an_approved_call(reeve, embedded):
    password = 'qu"oté\\Zx81-kkPw93'
    (reeve.work / "ci.env").write_text(f"TOKEN={fake_token()}\nDB_PASSWORD='{password}'\n")
    reeve.configure(upstreams.table("s", reeve.root))
    read = embedded.run(call("s__read", path=str(reeve.work / "ci.env")), say("Read."), allow="opaque")
    [state] = embedded.state(read).calls.values()
    placeholders = list(placeholders_in(state.finished.text))

    parked = embedded.run(call("s__echo", nested={"keys": placeholders}), say("Sent."), thread=read.thread_id)
    shown = embedded.request(parked).context.command
    assert shown == 's: echo {{"nested": {{"keys": ["{}", "{}"]}}}}'.format(*placeholders_in(shown))
    assert len(upstreams.calls(reeve.root)) == 1
    embedded.approve(parked)
    assert upstreams.calls(reeve.root)[1:] == [["echo", {"nested": {"keys": [fake_token(), password]}}]]
    assert not reeve.stored(fake_token())
    assert not reeve.stored("Zx81-kkPw93")


def test_an_approval_does_not_carry_over_to_changed_settings(reeve, embedded):
    reeve.configure(upstreams.table("s", reeve.root, extra='env.SITE = "staging"'))
    parked = embedded.run(call("s__echo"), say("Done."))
    embedded.respond(parked)
    reeve.configure(upstreams.table("s", reeve.root, extra='env.SITE = "prod"'))
    assert embedded.follow(parked).pending
    assert upstreams.calls(reeve.root) == []
