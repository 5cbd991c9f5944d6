import asyncio
import os
import stat
import sys
import tempfile
from pathlib import Path

import msgspec
import pytest
from support.tool_calls import Bench, Job

from reeve.core.actions import Rewrite
from reeve.core.errors import ReeveError
from reeve.hosts import disk
from reeve.hosts.snapshot import MAX_BYTES, Snapshot


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        (bench.work / "file").write_text("old\n")
        yield bench


CHANGES = [
    ("write_file", {"path": "file", "content": "new\n"}),
    ("write_file", {"path": "a/b/fresh", "content": "new\n"}),
    ("edit_file", {"path": "file", "old": "old", "new": "new"}),
    ("remove_path", {"path": "file"}),
]


def snapshot_of(job):
    [edit] = job.edits
    return msgspec.msgpack.decode(edit.snapshot, type=Snapshot)


def test_an_edit_is_described_and_then_changes_only_its_bytes(bench):
    real, link = bench.work / "file", bench.work / "link"
    real.write_bytes(b"# caf\xe9\r\nport = 80\r\n")
    owner = (12345, 54321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(real, *owner)
    real.chmod(0o4750)
    link.symlink_to("file")
    arguments = {"path": "link", "old": "80\n", "new": "81\nup = 1\n"}
    action = bench.describe("edit_file", **arguments)
    [part] = action.parts
    assert (part.program, part.text, part.effect) == ("edit_file", f"edit {link}", "change")
    assert part.paths == part.writes == (str(link), str(real))
    assert action.rewrites == (
        Rewrite(str(real), "# caf\ufffd\r\nport = 80\r\n", "# caf\ufffd\r\nport = 81\r\nup = 1\r\n"),
    )
    with real.open("rb") as reader:
        bench.call("edit_file", **arguments)
        assert reader.read().endswith(b"80\r\n")
    assert real.read_bytes() == b"# caf\xe9\r\nport = 81\r\nup = 1\r\n"
    assert (stat.S_IMODE(real.stat().st_mode), real.stat().st_uid, real.stat().st_gid) == (0o4750, *owner)
    assert link.is_symlink()
    assert sorted(bench.work.iterdir()) == [real, link]
    assert bench.describe("write_file", path="link", content="").state != action.state


@pytest.mark.skipif(sys.platform != "linux", reason="Python reaches extended attributes only on Linux")
def test_extended_attributes_are_kept(bench):
    try:
        os.setxattr(bench.work / "file", "user.label", b"kept")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    bench.call("write_file", path="file", content="new")
    assert os.getxattr(bench.work / "file", "user.label") == b"kept"


@pytest.mark.parametrize("content", ["x", "much longer\n"])
def test_hard_links_stay_together(bench, content):
    os.link(bench.work / "file", bench.work / "twin")
    bench.call("write_file", path="file", content=content)
    assert (bench.work / "twin").read_text() == content


def test_an_emptied_log_is_still_the_one_that_its_writer_has(bench):
    with (bench.work / "file").open("a") as writer:
        bench.call("write_file", path="file", content="")
        writer.write("next\n")
    assert (bench.work / "file").read_text() == "next\n"


def test_a_files_own_permissions_decide_and_not_its_directorys():
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            file = Path(folder, "file")
            file.touch(0o444)
            with pytest.raises(PermissionError):
                disk.write(str(file), b"new")
            file.chmod(0o644)
            os.chmod(folder, 0o500)
            disk.write(str(file), b"new")
            assert file.read_text() == "new"
    finally:
        os.seteuid(user)


def test_a_new_file_gets_its_directories(bench):
    assert bench.describe("write_file", path="~/a/b/c", content="x").rewrites == (
        Rewrite(f"{bench.user}/a/b/c", None, "x"),
    )
    bench.call("write_file", job := Job(), path="~/a/b/c", content="x")
    assert (bench.user / "a/b/c").read_text() == "x"
    assert snapshot_of(job) == Snapshot(missing_parents=2)


def test_writing_what_is_there_keeps_nothing(bench):
    assert "unchanged" in bench.call("write_file", job := Job(), path="file", content="old\n").summary
    assert not job.edits


@pytest.mark.parametrize("path", ["link", "link/"])
def test_removing_a_link_leaves_its_target(bench, path):
    (bench.user / "kept").touch()
    (bench.work / "link").symlink_to(bench.user)
    assert bench.describe("remove_path", path=path).parts[0].writes == (f"{bench.work}/link",)
    bench.call("remove_path", job := Job(), path=path)
    assert (bench.user / "kept").exists()
    assert not (bench.work / "link").is_symlink()
    assert snapshot_of(job).entries[0].data == bytes(bench.user)


def test_a_removed_tree_is_kept_whole(bench):
    tree = bench.work / "tree"
    (tree / "sub").mkdir(parents=True)
    (tree / "sub/data").write_bytes(b"\0\xff")
    (tree / "sub/data").chmod(0o640)
    (tree / "out").symlink_to("../file")
    modes = {name: (tree / name).lstat().st_mode for name in ("", "sub", "sub/data", "out")}
    [rewrite] = bench.describe("remove_path", path="tree").rewrites
    assert (rewrite.before, rewrite.after) == ("[a directory with 3 entries]\nout\nsub/\nsub/data\n", None)
    bench.call("remove_path", job := Job(), path="tree")
    assert list(bench.work.iterdir()) == [bench.work / "file"]
    kept = {entry.name.decode(): entry for entry in snapshot_of(job).entries}
    assert {name: entry.mode for name, entry in kept.items()} == modes
    assert (kept["sub/data"].data, kept["out"].data, kept["sub"].uid) == (b"\0\xff", b"../file", os.geteuid())


@pytest.mark.parametrize(("tool", "arguments"), [change for change in CHANGES if change[1]["path"] == "file"])
def test_what_is_too_big_to_keep_is_a_destroy(bench, tool, arguments):
    (bench.work / "file").write_bytes(b"old" + b"\n" * MAX_BYTES)
    action = bench.describe(tool, **arguments)
    assert (action.parts[0].effect, "16 MiB" in action.parts[0].why) == ("destroy", True)
    with (bench.work / "file").open("a") as log:
        log.write("grown\n")
    assert bench.describe(tool, **arguments).state == action.state
    bench.call(tool, job := Job(), **arguments)
    assert snapshot_of(job).unkept
    assert bench.recover(tool, job, **arguments).status == ("unknown" if tool == "edit_file" else "ok")


def test_special_files_and_reeves_home_are_not_opened(bench):
    os.mkfifo(bench.work / "pipe")
    (bench.user / ".reeve").mkdir()
    (bench.user / ".reeve/key").write_text("hidden")
    assert "FIFO" in bench.describe("remove_path", path=".").parts[0].why
    assert bench.describe("remove_path", path="~").parts[0].effect == "destroy"
    assert "hidden" not in repr(bench.describe("edit_file", path="~/.reeve/key", old="guess", new=""))


@pytest.mark.parametrize(("tool", "arguments"), CHANGES)
def test_recovery_tells_what_happened(bench, tool, arguments):
    class Interrupted(Job):
        async def keep(self, edit):
            await super().keep(edit)
            raise asyncio.CancelledError

    assert bench.recover(tool, Job(), **arguments) is None
    with pytest.raises(asyncio.CancelledError):
        bench.call(tool, job := Interrupted(), **arguments)
    assert bench.recover(tool, job, **arguments) is None
    bench.call(tool, job := Job(), **arguments)
    assert "applied" in bench.recover(tool, job, **arguments).summary
    (bench.work / arguments["path"]).write_text("a person's\n")
    assert bench.recover(tool, job, **arguments).status == "unknown"


def test_a_change_made_while_the_copy_is_stored_is_not_overwritten(bench):
    class Slow(Job):
        async def keep(self, edit):
            (bench.work / "file").write_text("a person's\n")

    with pytest.raises(ReeveError, match="left alone"):
        bench.call("write_file", Slow(), path="file", content="new")
    assert (bench.work / "file").read_text() == "a person's\n"


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("write_file", {"path": ".", "content": ""}, "is a directory"),
        ("write_file", {"path": "new/", "content": ""}, "slash"),
        ("write_file", {"path": "/dev/null", "content": ""}, "is a device"),
        ("write_file", {"path": "file/below", "content": ""}, "Not a directory"),
        ("edit_file", {"path": "gone", "old": "a", "new": "b"}, "use write_file"),
        ("edit_file", {"path": "file", "old": "a", "new": "b"}, "not in the file"),
        ("remove_path", {"path": "gone"}, "nothing to remove"),
    ],
)
def test_a_call_that_cannot_work_fails_before_anybody_is_asked(bench, tool, arguments, message):
    with pytest.raises(ReeveError, match=message):
        bench.describe(tool, **arguments)
