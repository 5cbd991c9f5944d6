import pytest
from support.installation import fake_token, sh

from reeve.core.clock import now
from reeve.core.errors import ReeveError
from reeve.core.home import Home
from reeve.journal.verification import verify
from reeve.runtime import backups, upkeep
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
