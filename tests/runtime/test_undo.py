from support.installation import fake_token, plan, sh

from reeve.testing import call, say


def edit(path, old, new):
    return call("edit_file", path=path, old=old, new=new)


def tree(folder):
    return {
        str(it.relative_to(folder)): (it.lstat().st_mode, it.is_file() and it.read_bytes()) for it in folder.rglob("*")
    }


def test_undo_puts_everything_back_and_a_dry_run_shows_how(reeve, embedded):
    (reeve.work / "conf").write_bytes(b"\xef\xbb\xbfa\r\ncaf\xe9\r\n")
    (reeve.work / "old/deep").mkdir(parents=True)
    (reeve.work / "old/deep/key").write_text(f"{fake_token()}\n")
    (reeve.work / "old/deep/key").chmod(0o600)
    (reeve.work / "old/link").symlink_to("deep/key")
    before = tree(reeve.work)
    done = embedded.run(
        edit("conf", "a\n", "b\n"),
        edit("conf", "b\n", "c\n"),
        call("delegate", prompt="Tidy"),
        edit("old/deep/key", "\n", "\nmore\n"),
        say("Tidied."),
        call("remove_path", path="old"),
        call("write_file", path="new/folder/file", content="x"),
        allow="change",
    )
    after = tree(reeve.work)
    preview = reeve("undo", done.thread_id, "--dry-run").stdout
    assert preview.count("Would undo") == 5
    assert fake_token() not in preview
    assert tree(reeve.work) == after != before

    assert reeve("undo", done.thread_id).stdout.count("Undone") == 5
    assert tree(reeve.work) == before
    assert "no file edits" in reeve("undo", done.thread_id).stdout
    assert [it["action"] for it in reeve.json("audit", "list")["entries"]].count("undo") == 5
    embedded.run(thread=done.thread_id)
    assert b"has undone your edits" in reeve.model.requests[-1].raw


def test_undo_first_lists_what_it_cannot_reverse_and_spares_a_later_change(reeve, embedded):
    for name in ("mine", "theirs"):
        (reeve.work / name).write_text("1\n")
    steps = sh("ls"), sh("mkdir made"), edit("mine", "1", "2"), edit("mine", "2", "3"), edit("theirs", "1", "2")
    done = embedded.run(*steps, allow="change")
    (reeve.work / "mine").write_text("4\n")
    (reeve.work / "theirs").chmod(0o600)
    assert reeve("undo", done.thread_id, expect=1).stdout.splitlines() == [
        "Undo cannot reverse these:",
        "  mkdir made  (change)",
        f"Undone: {reeve.work}/theirs",
        f"Left alone: {reeve.work}/mine. It has been changed since.",
    ]
    assert tree(reeve.work)["mine"][1] == b"4\n"
    assert tree(reeve.work)["theirs"] == (0o100600, b"1\n")


def test_undo_does_not_write_through_a_link_that_has_taken_a_folders_place(reeve, embedded):
    (reeve.work / "folder").mkdir()
    (reeve.work / "folder/file").write_text("x")
    done = embedded.run(call("remove_path", path="folder/file"), allow="change")
    (reeve.work / "folder").rmdir()
    (reeve.work / "folder").symlink_to(reeve.user)
    assert reeve.json("undo", done.thread_id, expect=1)["edits"][0]["status"] == "conflict"
    assert not list(reeve.user.iterdir())


def test_undo_waits_for_a_plan_that_is_halfway(reeve, embedded):
    (reeve.work / "conf").write_text("1\n")
    halfway = embedded.run(plan(edit("conf", "1", "2"), sh("kubectl delete namespace shop")))
    embedded.approve(halfway)
    assert "still under way" in reeve("undo", halfway.thread_id, expect=1).stderr
    reeve("threads", "stop", halfway.thread_id)
    reeve("undo", halfway.thread_id)
    assert (reeve.work / "conf").read_text() == "1\n"
