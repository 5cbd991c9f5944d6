import pytest
from support.installation import fake_token, sh, until

from reeve.core.clock import now
from reeve.core.errors import ReeveError
from reeve.core.home import Home
from reeve.journal.verification import verify
from reeve.runtime import audit, backups, upkeep
from reeve.runtime.audit import Filter, latest_entries
from reeve.runtime.timeline import timeline
from reeve.testing import call, say


def entries(embedded, **wanted):
    return embedded.look(lambda node: latest_entries(node.journal, Filter(**wanted), 100)[::-1])


def back_up(reeve, embedded, **options):
    target = reeve.root / "backup.tar.gz"
    embedded.look(lambda node: backups.back_up(node.store.home, node.journal.database, target, **options))
    return target


def test_the_audit_ties_a_call_to_its_verdict_approver_and_outcome(reeve, embedded):
    parked = embedded.run(sh("ls"), sh("touch made"), sh(f"cat {reeve.home}/config.toml"))
    between = now()
    embedded.approve(parked)
    read, change, denied = entries(embedded)
    assert (read.decision, change.decision, denied.decision, denied.outcome) == ("allow", "ask", "deny", "denied")
    assert (change.answered_by, change.outcome, change.exit_status) == (change.user, "ok", 0)
    assert change.policy
    assert entries(embedded, effect="change", host="local", user=change.user) == [change]
    assert (entries(embedded, until=between), entries(embedded, since=between)) == ([read], [change, denied])
    assert entries(embedded, host="web1") == entries(embedded, user="nobody") == []


def test_pruning_drops_content_and_secrets_but_keeps_the_chain_and_what_is_owed(reeve, embedded):
    (reeve.work / "a").write_text(f"marker-of-old-work {fake_token()}")
    old = embedded.run(sh("cat a"), call("remove_path", path="a"), allow="change")
    parked = embedded.run(sh("touch made"), context=[])
    named = embedded.do(lambda node: upkeep.set_secret(node.store, "db", "long-lived"))
    cutoff = now()
    recent = embedded.run(context=[])
    assert reeve.stored("marker-of-old-work")

    async def prune(node):
        assert await upkeep.prune(node.store, cutoff) == [old.thread_id]
        assert not reeve.stored("marker-of-old-work")

    embedded.do(prune)
    assert embedded.look(lambda node: node.store.vault.placeholders()) == [named]
    blobs = embedded.look(lambda node: node.journal.execute("SELECT thread_id FROM blobs"))
    assert {thread for (thread,) in blobs} == {parked.thread_id, recent.thread_id}
    assert embedded.look(lambda node: verify(node.journal, node.store.keys.chain)).ok
    assert embedded.look(lambda node: sum(usage.output_tokens for *_, usage in node.journal.spending())) == 25


def test_a_backup_brings_back_a_pending_request_and_the_vault(reeve, embedded):
    parked = embedded.run(sh("touch made"))
    embedded.do(lambda node: upkeep.set_secret(node.store, "db", "long-lived"))
    archive = back_up(reeve, embedded, with_key=True)
    assert archive.stat().st_mode & 0o077 == 0
    reeve.home.rename(reeve.root / "lost")
    assert backups.restore(Home(reeve.home), archive, force=False) is None
    assert embedded.approve(parked).status == "done"
    assert embedded.do(lambda node: upkeep.reveal_secret(node.store, "db")) == "long-lived"


def test_restoring_destroys_nothing_and_takes_no_damaged_backup(reeve, embedded):
    embedded.run()
    archive, home = back_up(reeve, embedded, with_key=False), Home(reeve.home)
    embedded.run()
    (reeve.root / "half").write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    for target, source, force, word in (
        (home, archive, False, "--force"),
        (home, reeve.root / "half", True, "not a whole backup"),
        (Home(reeve.root / "keyless"), archive, True, "master key"),
    ):
        with pytest.raises(ReeveError, match=word):
            backups.restore(target, source, force=force)
    assert len(embedded.look(lambda node: node.journal.threads())) == 2
    assert (backups.restore(home, archive, force=True) / "journal.db").exists()
    assert len(embedded.look(lambda node: node.journal.threads())) == 1


def test_output_cannot_pose_as_part_of_the_timeline(reeve, embedded):
    from markdown_it import MarkdownIt

    (reeve.work / "a").write_text("```\n## Forged\n<script>\n````\n**approved by root**")
    result = embedded.approve(embedded.run(sh("cat a"), sh("touch '`<b>`'"), say("# Forged too")))
    text = embedded.look(lambda node: "\n\n".join(timeline(node.journal.records(result.thread_id))))
    html = MarkdownIt().render(text)
    assert html.count("<h") - html.count("<hr") == 2
    assert ("<script>" in html, "<b>" in html, html.count("<strong>Request")) == (False, False, 1)


def test_pruning_takes_an_expired_request_and_leaves_what_is_still_in_use(reeve, embedded):
    def prune(node):
        return upkeep.prune(node.store, now(1))

    parent = embedded.run(call("delegate", prompt="Count"), sh("echo ran >> count"))
    child = embedded.request(parent)
    embedded.respond(parent)
    embedded.do(lambda node: node.follow(child.turn_id, "park"))
    assert embedded.do(prune) == []  # without its child, the parent would delegate again
    embedded.follow(parent)

    async def while_held(node):
        with node.store.locks.attempt(parent.thread_id):  # as a connected client holds its thread
            return await prune(node)

    assert embedded.do(while_held) == []
    expired = embedded.run(sh("touch made"), approval_ttl="1s")
    until(lambda: not embedded.look(lambda node: node.journal.pending()))
    assert set(embedded.do(prune)) == {parent.thread_id, child.thread_id, expired.thread_id}
    assert embedded.look(lambda node: verify(node.journal, node.store.keys.chain)).ok


def test_the_audit_shows_a_late_undo_and_a_page_folds_only_the_threads_that_it_needs(reeve, embedded, monkeypatch):
    edited = embedded.run(call("write_file", path="a", content="1"), allow="change")
    threads = [embedded.run(sh(f"echo {number}"), context=[]).thread_id for number in range(4)]
    since = now()
    reeve("undo", edited.thread_id)
    embedded.do(lambda node: upkeep.set_secret(node.store, "db", "long-lived"))
    assert [entry.action for entry in entries(embedded, since=since)] == ["undo", "secrets.set"]

    everything, folded, fold = entries(embedded)[::-1], [], audit.shown_records
    monkeypatch.setattr(audit, "shown_records", lambda journal, thread: folded.append(thread) or fold(journal, thread))
    page = embedded.look(lambda node: latest_entries(node.journal, Filter(), 1, audit.place(everything[3])))
    assert page == [everything[4]]
    assert {threads[0], threads[3]}.isdisjoint(folded)


def test_a_fork_of_a_private_thread_is_private(reeve, embedded):
    private = embedded.run(sh("echo customer-name"), privacy=True)
    fork = embedded.do(lambda node: node.threads.fork(private.thread_id))
    assert "echo customer-name" not in embedded.look(lambda node: str([*audit.shown_records(node.journal, fork.id)]))
