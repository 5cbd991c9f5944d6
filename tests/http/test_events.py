from contextlib import ExitStack

import pytest
from support.installation import sh, until
from support.serving import make_token, stored, through

from reeve.testing import say


def test_every_viewer_gets_every_event_and_the_live_text(site, server):
    site.script(sh("echo one"), say("Line one.\nLine\u2028two.\n"))
    thread = server.op("thread_create", name="watched")["id"]
    with ExitStack() as stack:
        viewers = [stack.enter_context(server.events("watched")) for _ in range(20)]
        server.op("thread_submit", thread_id=thread, prompt="Go.")
        seen = [through(viewer) for viewer in viewers]
    for events in seen:
        assert stored(events) == server.stored_events(thread)
        assert "".join(it["text"] for it in events if it["type"] == "text") == "Line one.\nLine\u2028two.\n"
    until(lambda: server.others_served() == 0)


def test_a_viewer_resumes_and_the_header_wins(server):
    thread = server.run()["thread_id"]
    events = server.stored_events(thread)
    with server.events(thread, "?after=1") as viewer:
        assert through(viewer) == events[1:]
    with server.events(thread, "?after=1", headers={"Last-Event-ID": "2"}) as viewer:
        assert through(viewer) == events[2:]


def test_a_viewer_sees_what_another_process_does(site, server):
    thread = server.op("thread_create")["id"]
    with server.events(thread) as viewer:
        site("resume", thread, "Go.")
        assert through(viewer) == server.stored_events(thread)


@pytest.mark.parametrize(("position", "status"), [("-1", 400), ("x", 400), ("\xb2", 400), ("9" * 99, 400), ("99", 409)])
def test_a_position_that_the_thread_lacks_is_refused(server, position, status):
    path = f"/v1/threads/{server.op('thread_create')['id']}/events"
    assert server.refusal("GET", path, headers={"Last-Event-ID": position})[0] == status


def test_a_stream_needs_its_grant_and_is_audited_once(site, server):
    thread, token = server.op("thread_create")["id"], make_token(site, "blind", ["threads.run"])
    assert server.refusal("GET", f"/v1/threads/{thread}/events", token=token) == (403, "permission_denied")
    assert server.refusal("GET", "/v1/threads/nothing/events") == (404, "not_found")
    with server.events(thread) as viewer:
        next(viewer)
    entries = [it for it in server.op("audit_list")["entries"] if thread in str(it) and "thread_events" in str(it)]
    assert [it["decision"] for it in entries] == ["allow", "deny"]


def test_a_stream_ends_when_its_token_is_revoked(site, server):
    thread, token = server.op("thread_create")["id"], make_token(site, "brief", ["threads.read"])
    with server.events(thread, token=token) as viewer:
        next(viewer)
        site("tokens", "revoke", "brief")
        assert list(viewer) == []


def test_a_head_request_does_not_stream(server):
    with server.open("HEAD", f"/v1/threads/{server.op('thread_create')['id']}/events") as response:
        assert response.status == 200
        until(lambda: server.others_served() == 0)


def test_a_stream_ends_when_its_token_expires(site, server):
    thread = server.op("thread_create")["id"]
    with server.events(thread, token=make_token(site, "dated", ["threads.read"], "--expires", "5s")) as viewer:
        assert len(list(viewer)) == 1
