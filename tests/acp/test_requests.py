import acp
import pytest
from support.editors import Editor
from support.installation import PARKED, sh, until

from reeve.testing import call, say

pytestmark = pytest.mark.heavy


def test_a_request_shows_what_runs_and_offers_the_stored_options(reeve, editor):
    (reeve.work / "app.conf").write_text("host = a\nport = 80\n")
    reeve.script(call("edit_file", path="app.conf", old="80", new="81"), sh("echo '```' > made"))
    editor.new()
    turn, edit = editor.begin("Change it"), editor.request()
    [stored] = editor.call("interaction_list")["interactions"]
    assert [(it.option_id, it.kind) for it in edit.options] == [
        (it["option_id"], it["kind"]) for it in stored["options"]
    ]
    assert all(part in edit.text for part in ("needed: change", "+port = 81", stored["context"]["reason"]))
    assert (edit.call.content[1].old_text, edit.call.content[1].new_text) == (
        "host = a\nport = 80\n",
        "host = a\nport = 81\n",
    )
    edit.choose("allow_once")
    command = editor.request()
    assert command.text.startswith("````\n")
    command.choose("reject_once")
    assert turn.result(60) == "end_turn"
    assert [it.status for it in editor.calls()] == ["completed", "failed"]
    assert not (reeve.work / "made").exists()


def test_an_answer_from_the_inbox_takes_the_request_back(reeve, editor):
    reeve.script(sh("touch made"), say("Made."))
    editor.new()
    turn, request = editor.begin("Make it"), editor.request()
    [stored] = reeve.pending()
    assert not stored["agent_disconnected"]
    reeve("approve", stored["id"], "--no-resume")
    assert turn.result(60) == "end_turn"
    assert request.reply.cancelled()
    assert (editor.said(), [it.status for it in editor.calls()]) == ("Made.", ["completed"])


@pytest.mark.parametrize("how", ["notification", "outcome", "both"])
def test_cancelling_during_a_request_settles_it_and_leaves_the_thread_usable(reeve, editor, how):
    reeve.script(sh("touch made"), say("Still here."))
    editor.new()
    turn, request = editor.begin("Make it"), editor.request()
    [stored] = editor.call("interaction_list")["interactions"]
    if how != "notification":
        request.cancel()
    if how != "outcome":
        editor.cancel()
    assert turn.result(60) == "cancelled"
    assert editor.call("interaction_get", interaction_id=stored["id"])["status"] == "cancelled"
    assert (editor.prompt("Hello"), editor.said()) == ("end_turn", "Still here.")
    assert not (reeve.work / "made").exists()


@pytest.mark.parametrize("fault", ["an option that was not offered", "an error"])
def test_a_bad_answer_leaves_the_request_in_the_inbox(reeve, editor, fault):
    reeve.script(sh("touch made"))
    editor.new()
    turn, request = editor.begin("Make it"), editor.request()
    if fault == "an error":
        request.reply.set_exception(acp.RequestError.internal_error())
    else:
        request.choose("yes")
    until(lambda: "waits in the inbox" in editor.said())
    [stored] = editor.call("interaction_list")["interactions"]
    editor.call("interaction_respond", interaction_id=stored["id"], option_id="reject_once")
    assert turn.result(60) == "end_turn"


def test_a_private_thread_shows_arguments_only_in_the_request(reeve, editor):
    reeve.configure("privacy = true")
    reeve.script(sh("touch payroll"))
    editor.new()
    turn, request = editor.begin("Make it"), editor.request()
    assert "touch payroll" in request.text
    request.choose("allow_once")
    turn.result(60)
    assert "payroll" not in repr(editor.updates)


def test_a_childs_request_is_asked_again_after_a_crash(reeve, editor):
    reeve.script(call("delegate", prompt="Make it"), sh("touch made"), say("Child's words."), say("Done."))
    editor.new()
    editor.begin("Go")
    assert "touch made" in editor.request().text
    editor.child.kill()
    with Editor(reeve) as second:
        second.load(editor.session)
        second.request().choose("allow_once")
        until(lambda: "Done." in second.said())
        assert second.said() == "Done."
        assert [(it.kind, it.status) for it in second.calls()] == [("think", "completed"), ("execute", "completed")]


def test_the_next_prompt_answers_a_question(reeve, editor):
    questions = [{"prompt": "Which cluster?", "options": ["staging", "production"]}, {"prompt": "When?"}]
    reeve.script(call("ask_user", questions=questions), say("Will do."))
    editor.new()
    assert editor.prompt("Deploy") == "end_turn"
    assert "Which cluster?\n\n- staging\n- production\n\nWhen?" in editor.said()
    assert editor.prompt("staging\ntonight") == "end_turn"
    assert reeve.model.results() == ["Q: Which cluster?\nA: staging\nQ: When?\nA: tonight"]
    assert editor.said().endswith("Will do.")
    assert not editor.said("user_message")


def test_a_question_is_still_open_after_a_load_and_closes_with_an_answer_from_elsewhere(reeve, editor):
    reeve.script(*(call("ask_user", questions=[{"prompt": it}]) for it in ("Which?", "Sure?")), say("Will do."))
    editor.load(reeve.json("run", "Deploy", expect=PARKED)["thread_id"])
    editor.prompt("staging")
    [stored] = reeve.pending()
    reeve("answer", stored["id"], "quite", "--no-resume")
    until(lambda: editor.said().endswith("Will do."))
    assert editor.said("user_message").endswith("quite")
    editor.prompt("Next")
    assert len(editor.call("thread_get", thread_id=editor.session)["turns"]) == 2
