"""A remote host's files behave as the local host's do. The server is this machine, so the two can be compared."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from support.tool_calls import Bench, Job

from reeve.core.errors import ReeveError
from reeve.hosts.snapshot import MAX_BYTES, MAX_ENTRIES

ODD = os.fsdecode(b"-odd 'name' $(x) *\n\xff")


@pytest.fixture(scope="module")
def server(shared_fleet):
    return shared_fleet.start("web")


@pytest.fixture(scope="module")
def bench(server, tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("bench"), {"web": server.entry()}) as bench:
        yield bench


@pytest.fixture
def web(bench):
    return bench.hosts.get("web")


@pytest.fixture
def tree(tmp_path):
    root = tmp_path.resolve() / "tree"
    (root / "sub/empty").mkdir(parents=True)
    for name, data in {"text": b"a\r\nb\n\n", ".none": b"", ODD: b"\0\xff", "sub/long": b"x" * 70_000}.items():
        (root / name).write_bytes(data)
    (root / "link").symlink_to("sub/empty")
    (root / "dangling").symlink_to("not\nthere\n")
    (root / "text").chmod(0o4751)
    (root / "sub").chmod(0o750)
    return root


def both(bench, operation, *arguments, **more):
    def on(name):
        try:
            return bench.wait(getattr(bench.hosts.get(name), operation)(*arguments, **more))
        except ReeveError as error:
            return error.kind, error.message.replace(" on web:", ":")

    return on(None), on("web")


def facts(snapshot):
    entries = sorted((structs.replace(entry, xattrs={}) for entry in snapshot.entries), key=lambda entry: entry.name)
    return entries, snapshot.missing_parents, snapshot.unkept


@pytest.mark.parametrize(
    "name", ["", "text", ODD, "link", "link/", "link/../x", "link/..", "sub/./no//such", "dangling", "text/x"]
)
def test_paths_are_located_seen_and_listed_alike(bench, tree, name):
    for operation, *more in [("locate",), ("stat",), ("listing", 3), ("listing", 100)]:
        path = f"{tree}/{name}" if operation == "locate" else os.path.normpath(f"{tree}/{name}")
        local, remote = both(bench, operation, path, *more)
        assert remote == local, operation


def test_a_tilde_is_the_remote_home_and_nothing_else_is_expanded(bench, web, server):
    assert bench.wait(web.locate("~/x")).named == f"{server.home}/x"
    assert bench.wait(web.locate("/")).entry == "/"
    for name in ("./~", "~$(id)", "$HOME"):
        assert bench.wait(web.locate(name)).named.endswith("/" + name.removeprefix("./"))


@settings(max_examples=30)
@given(st.text("a\n\0é", max_size=20), st.integers(1, 8), st.integers(0, 6), st.integers(1, 12))
def test_windows_are_read_alike(bench, text, line, behind, ahead):
    (path := bench.work / "lines").write_text(text)
    local, remote = both(bench, "read", str(path), line=line, behind=behind, ahead=ahead)
    assert remote == local


def test_the_kernels_files_are_read_whole(bench):
    local, remote = both(bench, "read", "/proc/filesystems", line=3, behind=1000, ahead=10_000)
    assert remote == local


@pytest.mark.parametrize("name", ["", "text", ODD, "link", "no/such/file"])
def test_snapshots_are_alike(bench, tree, name):
    local, remote = both(bench, "snapshot", str(tree / name))
    assert facts(remote) == facts(local)


@pytest.mark.parametrize("obstacle", ["fifo", "size", "count"])
def test_what_cannot_be_kept_is_told_alike(bench, tree, obstacle):
    match obstacle:
        case "fifo":
            os.mkfifo(tree / "fifo")
        case "size":
            os.truncate(tree / "text", MAX_BYTES + 1)
        case "count":
            for number in range(MAX_ENTRIES):
                os.link(tree / "text", tree / str(number))
    local, remote = both(bench, "snapshot", str(tree))
    assert remote.unkept
    assert remote == local


@pytest.mark.parametrize("meanwhile", ["removed", "file", "changed"])
def test_a_tree_is_restored_with_its_modes_and_times(bench, web, tree, meanwhile):
    kept = bench.wait(web.snapshot(str(tree)))
    if meanwhile == "changed":
        (tree / "extra").write_text("x")
    else:
        bench.wait(web.remove(str(tree)))
        assert not tree.exists()
    if meanwhile == "file":
        tree.write_text("x")
    bench.wait(web.restore(str(tree), kept))
    assert facts(bench.wait(web.snapshot(str(tree)))) == facts(kept)
    assert os.listdir(tree.parent) == ["tree"]


def test_restoring_an_absence_takes_away_the_parents_that_were_made(bench, web, tree):
    path = str(tree / "sub/empty/a/b/file")
    kept = bench.wait(web.snapshot(path))
    bench.wait(web.write(path, b"x"))
    bench.wait(web.restore(path, kept))
    assert os.listdir(tree / "sub/empty") == []


@pytest.mark.parametrize("data", [b"", b"x", bytes(range(256)) * 5000], ids=len)
@pytest.mark.parametrize("linked", [False, True])
def test_a_write_changes_the_content_and_nothing_else(bench, web, tree, data, linked):
    path, names = tree / "text", {*os.listdir(tree), "twin"}
    if os.geteuid() == 0:
        os.chown(path, 4242, 4343)
    path.chmod(0o4751)
    (os.link if linked else shutil.copy)(path, tree / "twin")
    kept, old = bench.wait(web.snapshot(str(path))), path.stat()
    bench.wait(web.write(str(path), data))
    new = path.stat()
    assert path.read_bytes() == data
    assert (new.st_mode, new.st_uid, new.st_gid, new.st_nlink) == (old.st_mode, old.st_uid, old.st_gid, old.st_nlink)
    assert set(os.listdir(tree)) == names
    bench.wait(web.restore(str(path), kept))
    assert facts(bench.wait(web.snapshot(str(path)))) == facts(kept)


def test_a_write_keeps_extended_attributes(bench, web, tree):
    try:
        os.setxattr(tree / "text", "user.owner", b"ops")
    except (AttributeError, OSError):
        pytest.skip("this file system has no extended attributes")
    bench.wait(web.write(str(tree / "text"), b"new"))
    assert os.getxattr(tree / "text", "user.owner") == b"ops"


@pytest.mark.parametrize("cut", [20, -4])
def test_a_request_that_arrives_in_part_changes_nothing(tree, cut):
    from reeve.hosts.remote.channel import _library

    request = f"{{ serve write '{tree}/text' '{tree}/draft' 6 8; }}\nbmV3bmV3".encode()
    subprocess.run(["bash", "--norc", "-s"], input=_library() + b"\n" + request[:cut], capture_output=True)
    assert (tree / "text").read_bytes() == b"a\r\nb\n\n"


def test_describing_an_edit_writes_nothing_and_running_it_can_be_recovered(bench, server, tree):
    arguments, job = {"host": "web", "path": str(tree / "text"), "old": "a", "new": "z"}, Job()
    before = tree.stat().st_mtime_ns
    action = bench.describe("edit_file", **arguments)
    assert (action.parts[0].place.host, action.rewrites[0].after) == ("web", "z\r\nb\n\n")
    assert (tree.stat().st_mtime_ns, list(server.tmp.iterdir())) == (before, [])
    assert bench.call("edit_file", job, **arguments).status == "ok"
    assert job.edits[0].host == "web"
    assert "was applied" in bench.recover("edit_file", job, **arguments).summary
