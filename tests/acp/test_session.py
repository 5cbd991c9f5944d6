import acp
import pytest
from acp import schema
from support.editors import Editor
from support.installation import PARKED, fake_token, plan, sh, until
from support.sshd import Fleet

from reeve.testing import call, calls, fail, say

pytestmark = pytest.mark.heavy

WAITS = "echo ran >> started; until [ -e go ]; do sleep 0.02; done"


def test_a_turn_shows_its_words_once_and_its_calls_without_secrets(reeve, editor):
    (reeve.work / "ci.conf").write_text(f"name = ci\ntoken = {fake_token()}\n")
    look = calls(call("read_file", path="ci.conf", start_line=2), sh("ls nothing"), call("nope"), text="Looking. ")
    reeve.script(look, say("One thing. Then another.\nThe end"))
    editor.new()
    assert editor.prompt("Look") == "end_turn"
    assert editor.said() == "Looking. One thing. Then another.\nThe end"
    assert len(editor.of("agent_message_chunk")) > 2
    assert not editor.said("user_message")
    drawn = {it.kind: it for it in editor.calls()}
    assert {kind: it.status for kind, it in drawn.items()} == {
        "read": "completed",
        "execute": "failed",
        "other": "failed",
    }
    assert [(it.path, it.line) for it in drawn["read"].locations] == [(str(reeve.work / "ci.conf"), 2)]
    assert "REEVE_SECRET_" in drawn["read"].content[0].content.text
    assert fake_token() not in repr(editor.updates)


def test_a_prompt_takes_links_and_embedded_text_but_no_image(reeve, editor):
    editor.new()
    embedded = schema.EmbeddedResourceContentBlock(
        resource=schema.TextResourceContents(uri="file:///srv/a.conf", text=f"port = 81 {fake_token()}")
    )
    link = schema.ResourceContentBlock(name="b", uri="file:///srv/b%20c")
    assert editor.prompt("Compare", link, "with", embedded) == "end_turn"
    assert reeve.model.saw("Compare /srv/b c with /srv/a.conf")
    assert reeve.model.saw("port = 81")
    assert not reeve.model.saw(fake_token())
    with pytest.raises(acp.RequestError, match="only text") as refused:
        editor.prompt(schema.ImageContentBlock(data="AAAA", mime_type="image/png"))
    assert refused.value.data["kind"] == "unsupported"


def test_modes_start_from_the_profile_and_govern_later_turns(reeve, editor):
    reeve.configure("read_only = true")
    assert editor.new().modes.current_mode_id == "read-only"
    reeve.script(sh("touch made"))
    editor.prompt("Make it")
    assert not (reeve.work / "made").exists()

    editor.do("set_session_mode", session_id=editor.session, mode_id="allow-changes")
    reeve.script(call("write_file", path="made", content="a\n"), call("edit_file", path="made", old="a", new="b"))
    editor.prompt("Make it")
    diffs = [(it.content[0].path, it.content[0].old_text, it.content[0].new_text) for it in editor.calls()[1:]]
    assert diffs == [(str(reeve.work / "made"), None, "a\n"), (str(reeve.work / "made"), "a", "b")]
    assert editor.load(editor.session).modes.current_mode_id == "allow-changes"
    with pytest.raises(acp.RequestError, match="Choose from read-only"):
        editor.do("set_session_mode", session_id=editor.session, mode_id="anything")

    reeve("resume", editor.session, "From the terminal", "--allow", "opaque")
    assert until(lambda: editor.of("current_mode_update"))[0].current_mode_id == "allow-opaque"
    until(lambda: editor.said("user_message").endswith("From the terminal"))


def test_failures_keep_their_kind_and_the_thread_stays_usable(reeve, editor):
    editor.new()
    (reeve.home / "config.toml").write_text("")
    with pytest.raises(acp.RequestError, match=r"(?s)no model to use.*API_KEY.*reeve doctor") as refused:
        editor.prompt("Hello")
    assert (refused.value.data["kind"], refused.value.data["launch"]["reason"]) == ("launch_provider", "no_model")

    reeve.configure("max_steps = 1")
    reeve.script(fail(401, "bad key"), sh("true"))
    with pytest.raises(acp.RequestError) as refused:
        editor.prompt("Hello")
    assert refused.value.data["kind"] == "unauthenticated"
    assert editor.prompt("Again") == "max_turn_requests"
    assert "limit of 1 steps" in editor.said()
    assert editor.prompt("Once more") == "end_turn"


def test_new_threads_take_the_profile_and_model_of_the_command_line(reeve):
    reeve.configure('[profiles.loose]\nallow = "change"')
    with Editor(reeve, "--profile", "loose", "--model", "scripted/other") as editor:
        assert editor.new().modes.current_mode_id == "allow-changes"
        reeve.script(sh("touch made"))
        editor.prompt("Make it")
    assert (reeve.work / "made").exists()
    assert reeve.model.requests[-1].body["model"] == "other"


def test_a_running_command_shows_its_output_and_stops_when_cancelled(reeve, editor):
    reeve.configure('allow = "opaque"')
    reeve.script(sh(f"echo $((6 * 7)) so far; {WAITS}"))
    editor.new()
    turn = editor.begin("Wait")
    until(lambda: "42 so far" in repr(editor.calls()))
    assert not editor.said()
    editor.cancel()
    assert turn.result(60) == "cancelled"
    assert [it.status for it in editor.calls()] == ["failed"]


def test_a_turn_outlives_the_end_of_input_and_goes_on_when_loaded(reeve, editor):
    reeve.configure('allow = "opaque"')
    reeve.script(sh(WAITS), say("Waited."))
    editor.new()
    editor.begin("Wait")
    until((reeve.work / "started").exists)
    assert (editor.close(), editor.child.returncode) == ("", 0)
    with Editor(reeve) as second:
        second.load(editor.session)
        (reeve.work / "go").touch()
        until(lambda: second.said() == "Waited.")
        assert (second.said("user_message"), [it.status for it in second.calls()]) == ("Wait", ["completed"])
    assert (reeve.work / "started").read_text() == "ran\n"


def test_a_thread_parked_at_the_terminal_is_listed_replayed_and_asked_again(reeve, editor):
    reeve.script(sh("echo first"), sh("touch made"), say("Made."))
    thread = reeve.json("run", "Make it", expect=PARKED)["thread_id"]
    editor.new()
    assert [it.session_id for it in editor.do("list_sessions", cwd=str(reeve.work)).sessions] == [thread]
    assert editor.do("list_sessions", cwd=str(reeve.user)).sessions == []

    editor.load(thread)
    assert [it.status for it in editor.calls()] == ["completed", "pending"]
    shown = editor.request()
    editor.do("close_session", session_id=thread)
    until(shown.reply.cancelled)
    editor.updates.clear()
    editor.load(thread)
    editor.request().choose("allow_once")
    until(lambda: editor.said() == "Made.")
    assert (reeve.work / "made").exists()


def test_a_plan_is_approved_once_and_shown_step_by_step(reeve, editor):
    reeve.script(plan(sh("touch a"), sh("mkdir a"), sh("touch c")))
    editor.new()
    turn, request = editor.begin("Go"), editor.request()
    assert all(f"│ {command}" in request.text for command in ("touch a", "mkdir a", "touch c"))
    request.choose("allow_once")
    turn.result(60)
    assert [(it.content, it.status) for it in editor.of("plan")[-1].entries] == [
        ("touch a", "completed"),
        ("mkdir a (failed)", "pending"),
        ("touch c (cancelled)", "pending"),
    ]
    assert [it.status for it in editor.calls()] == ["failed", "completed", "failed"]


def test_a_group_shows_a_read_once_and_a_change_for_each_host(reeve, editor, need):
    with Fleet(need("sshd")) as fleet:
        for name in ("web1", "web2"):
            fleet.start(name)
        reeve.configure("".join(server.toml(groups=["web"]) for server in fleet.servers))
        reeve.script(sh("uname", host="web"), sh("touch ~/made", host="web"))
        editor.new()
        turn, request = editor.begin("Go"), editor.request()
        assert "web1, web2" in request.text
        request.choose("allow_once")
        turn.result(60)
    places = [it.title.rpartition("(")[2] for it in editor.calls()]
    assert places == ["read on web1, web2)", "change on web1, web2)", "change on web1)", "change on web2)"]
    assert {it.status for it in editor.calls()} == {"completed"}
