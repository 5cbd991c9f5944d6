import asyncio
import subprocess
import sys
from contextlib import closing

import pytest

from reeve.core import events as ev
from reeve.core.errors import JournalError, ReeveError
from reeve.journal import database as database_module
from reeve.journal.database import Database
from reeve.journal.journal import Journal
from reeve.journal.locks import Locks
from reeve.journal.log import ThreadLog
from reeve.journal.migrations import MIGRATIONS
from reeve.journal.reader import Reader
from reeve.journal.verification import verify

KEY = b"k" * 32
WRITER = """
import asyncio, pathlib, sys
from reeve.core.events import Operated
from reeve.journal.database import Database
from reeve.journal.journal import Journal

async def main():
    journal = Journal(Database(pathlib.Path(sys.argv[1])), b"k" * 32)
    for number in range(int(sys.argv[3])):
        await journal.write(lambda tx: tx.append("system", Operated(sys.argv[2], str(number), "")))
        print(number, flush=True)

asyncio.run(main())
"""


def note(number):
    return ev.Operated("note", str(number), "tester")


def started(name=None):
    return ev.ThreadStarted(name, "/", "", "tester")


def with_journal(path, work):
    async def session():
        journal = Journal(Database(path), KEY)
        try:
            return await work(journal)
        finally:
            await journal.close()

    return asyncio.run(session())


def writer(path, name, count):
    return subprocess.Popen([sys.executable, "-c", WRITER, path, name, str(count)], stdout=subprocess.PIPE, text=True)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.db"


def test_processes_that_start_at_once_on_a_new_journal_lose_nothing(path):
    writers = [writer(path, f"w{number}", 40) for number in range(5)]
    assert [(child.communicate()[0].count("\n"), child.returncode) for child in writers] == [(40, 0)] * 5
    journal = Reader(Database(path))
    events = [record.event for record in journal.records("system")]
    for number in range(5):
        assert [int(event.target) for event in events if event.operation == f"w{number}"] == list(range(40))
    assert verify(journal, KEY).ok


def test_what_was_acknowledged_survives_a_kill(path):
    with writer(path, "w", 10**6) as child:
        while int(child.stdout.readline()) < 30:
            pass
        child.kill()
        acknowledged = 31 + child.stdout.read().count("\n")
    journal = Reader(Database(path))
    assert journal.head("system").seq >= acknowledged
    assert verify(journal, KEY).ok


def test_concurrent_writes_share_commits_and_one_that_fails_is_undone_alone(path):
    def change(number, tx):
        tx.append("system", note(number))
        if number == 7:
            raise ReeveError("failed_precondition", "no")

    async def work(journal):
        writes = [journal.write(lambda tx, number=number: change(number, tx)) for number in range(300)]
        results = await asyncio.gather(*writes, return_exceptions=True)
        [(_, frames, _)] = journal.execute("PRAGMA wal_checkpoint(PASSIVE)")
        return results, [int(record.event.target) for record in journal.records("system")], frames

    results, stored, frames = with_journal(path, work)
    assert [number for number, result in enumerate(results) if result] == [7]
    assert stored == [number for number in range(300) if number != 7]
    assert frames < 300  # a commit of its own would cost each write three pages or more


def test_a_stale_driver_cannot_append(path):
    async def work(journal):
        await journal.write(lambda tx: tx.append("th_1", started()))
        stale, fresh = [await ThreadLog.take(journal, "th_1", lambda _: None) for _ in range(2)]
        with pytest.raises(JournalError, match="taken over"):
            await stale.commit(ev.EnvironmentRefreshed("stale", ""))
        await fresh.commit(ev.EnvironmentRefreshed("fresh", ""))
        return fresh.state

    state = with_journal(path, work)
    assert (state.seq, state.environment) == (2, "fresh")


def test_a_decision_is_dropped_if_someone_wrote_after_it_was_taken(path):
    async def work(journal):
        await journal.write(lambda tx: tx.append("th_1", started()))
        log = await ThreadLog.take(journal, "th_1", lambda _: None)
        await journal.write(lambda tx: tx.append("th_1", ev.EnvironmentRefreshed("theirs", "")))
        await log.commit_if_current(ev.EnvironmentRefreshed("ours", ""))
        first = log.state.environment
        await log.commit_if_current(ev.EnvironmentRefreshed("ours", ""))
        return first, log.state.environment

    assert with_journal(path, work) == ("theirs", "ours")


def test_a_thread_is_found_by_id_name_or_unique_prefix(path):
    async def work(journal):
        await journal.write(lambda tx: (tx.append("th_aa1", started("disk")), tx.append("th_ab2", started())))
        assert [journal.thread(it).id for it in ("th_aa1", "disk", "th_ab")] == ["th_aa1", "th_aa1", "th_ab2"]
        for reference, kind in (
            ("th_a", "invalid_argument"),
            ("th_c", "not_found"),
            ("", "not_found"),
            ("%", "not_found"),
        ):
            with pytest.raises(ReeveError) as caught:
                journal.thread(reference)
            assert caught.value.kind == kind
        with pytest.raises(ReeveError, match="already named"):
            await journal.write(lambda tx: tx.append("th_x", started("disk")))

    with_journal(path, work)


def test_a_newer_journal_is_refused_and_left_alone(path):
    with closing(Database(path)) as database:
        database.execute("INSERT INTO migrations VALUES (?)", len(MIGRATIONS) + 1)
    before = path.read_bytes()
    with pytest.raises(JournalError, match="newer Reeve"):
        Database(path)
    assert path.read_bytes() == before


def test_a_migration_applies_once_and_one_that_fails_leaves_no_trace(path, monkeypatch):
    Database(path).close()
    monkeypatch.setattr(database_module, "MIGRATIONS", [*MIGRATIONS, "CREATE TABLE added (a TEXT); NONSENSE"])
    with pytest.raises(JournalError):
        Database(path)
    monkeypatch.setattr(database_module, "MIGRATIONS", [*MIGRATIONS, "CREATE TABLE added (a TEXT)"])
    Database(path).close()
    assert Database(path).execute("SELECT max(version) FROM migrations") == [(len(MIGRATIONS) + 1,)]


def test_a_locked_journal_says_so_and_works_again_afterwards(path, monkeypatch):
    monkeypatch.setattr(database_module, "BUSY_SECONDS", 0)

    async def work(journal):
        with Database(path).transaction(), pytest.raises(JournalError, match="locked by another program"):
            await journal.write(lambda tx: tx.append("system", note(1)))
        await journal.write(lambda tx: tx.append("system", note(2)))
        return journal.head("system").seq

    assert with_journal(path, work) == 1


def test_the_lock_shows_a_live_driver_and_dies_with_it(tmp_path):
    locks = Locks(tmp_path)
    holder = "import pathlib, sys; from reeve.journal.locks import Locks\n"
    holder += "with Locks(pathlib.Path(sys.argv[1])).attempt('t') as held: print(held, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", holder, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        assert child.stdout.readline() == b"True\n"
        with locks.attempt("t") as held:
            assert (held, locks.is_held("t")) == (False, True)
        child.kill()
    assert not locks.is_held("t")
    with locks.attempt("t") as held:
        assert held
    assert list(tmp_path.iterdir()) == []
