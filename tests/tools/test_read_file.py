import os
import sys
import tracemalloc

import pytest
from support.tool_calls import Bench

from reeve.core.errors import ReeveError
from reeve.tools.read_file import MAX_BYTES
from reeve.tools.tool import Passage


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as bench:
        yield bench


@pytest.mark.parametrize(
    ("data", "lines", "summary", "passages"),
    [
        (b"\xef\xbb\xbfa\ncaf\xe9", {}, "2 lines", [Passage("a\ncaf\ufffd")]),
        (b"", {}, "empty file", []),
        (b"a\nb\nc\n", {"end_line": 3}, "3 lines", [Passage("a\nb\nc\n")]),
        (b"a\nb\nc", {"start_line": 2, "end_line": 2}, "lines 2 to 2; more follows", [Passage("b\n", "", "a\n", "c")]),
        (
            b"a\nb\n",
            {"start_line": 2.0, "end_line": 10**30},
            "lines 2 to 2, the end of the file",
            [Passage("b\n", "", "a\n")],
        ),
    ],
)
def test_lines_come_bare_with_their_surroundings(bench, data, lines, summary, passages):
    (bench.work / "file").write_bytes(data)
    result = bench.call("read_file", path="file", **lines)
    assert (result.summary, list(result.passages)) == (summary, passages)


def test_a_range_deep_in_a_large_log_takes_little_memory(bench):
    with (bench.work / "log").open("w") as log:
        log.writelines(f"{number:0199}\n" for number in range(1, 200_001))
    tracemalloc.start()
    [passage] = bench.call("read_file", path="log", start_line=190_000, end_line=190_001).passages
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [int(line) for line in passage.text.split()] == [190_000, 190_001]
    assert (int(passage.before.split()[-1]), int(passage.after.split()[0])) == (189_999, 190_002)
    assert peak < 12 << 20
    assert bench.call("read_file", path="log").summary == f"lines 1 to {MAX_BYTES // 200}; more follows"


def test_an_endless_line_is_cut_with_its_continuation_as_context(bench):
    (bench.work / "blob").write_text("a" * MAX_BYTES + "rest")
    result = bench.call("read_file", path="blob")
    assert result.summary == "the first 1 MiB of line 1, which is longer"
    assert result.passages[0].after == "rest"


def test_a_directory_is_listed(bench):
    (bench.work / "dir").mkdir()
    (bench.work / "a\nb").write_text("x")
    (bench.work / "link").symlink_to("gone")
    os.mkfifo(bench.work / "pipe")
    assert bench.call("read_file", path=".").passages == (Passage("a\\nb (1 byte)\ndir/\nlink -> gone\npipe (FIFO)\n"),)
    assert bench.call("read_file", path=".", start_line=2, end_line=3).summary == "directory with 4 entries; 2 shown"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_kernels_files_are_read(bench):
    assert "MemTotal" in bench.call("read_file", path="/proc/meminfo").passages[0].text
    assert "\0" in bench.call("read_file", path="/proc/self/cmdline").passages[0].text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "pipe"}, "is a FIFO"),
        ({"path": "/dev/zero"}, "is a device"),
        ({"path": "binary"}, "binary or UTF-16"),
        ({"path": "gone"}, "does not exist"),
        ({"path": "loop"}, "symbolic link"),
        ({"path": "text/below"}, "Not a directory"),
        ({"path": "a\0b"}, "NUL"),
        ({"path": "x" * 5000}, "too long"),
        ({"path": "text", "start_line": 3}, "has 2 lines"),
        ({"path": "text", "start_line": 9}, "has 2 lines"),
        ({"path": "text", "start_line": 2, "end_line": 1}, "comes before"),
    ],
)
def test_what_cannot_be_read_is_explained(bench, arguments, message):
    os.mkfifo(bench.work / "pipe")
    (bench.work / "binary").write_text("text", "utf-16")
    (bench.work / "text").write_text("a\nb\n")
    (bench.work / "loop").symlink_to("loop")
    with pytest.raises(ReeveError, match=message):
        bench.call("read_file", **arguments)


def test_the_paths_judged_are_the_ones_reached(bench):
    (bench.user / "deep").mkdir()
    (bench.work / "link").symlink_to(bench.user / "deep")

    def paths(path):
        return bench.describe("read_file", path=path).parts[0].paths

    assert paths("~/a") == paths("link/../a") == paths(f"/{bench.user}/./a") == (f"{bench.user}/a",)
    assert paths("link/a") == (f"{bench.work}/link/a", f"{bench.user}/deep/a")
