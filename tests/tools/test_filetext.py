import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from reeve.core.errors import ReeveError
from reeve.tools.filetext import rewritten, spliced

BOM = b"\xef\xbb\xbf"


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (BOM + b"a\r\nb\r\n", "a\nb", "c\nd\ne", BOM + b"c\r\nd\r\ne\r\n"),
        (b"caf\xe9\nx\n", "x", "y", b"caf\xe9\ny\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\r\nb\r\nc\r\n", "\nb", "", b"a\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nnew\nb\nc\n", b"a\r\nnew\r\nb\nc\r\nd\n"),
        (b"a\r\nb\n", "b", "b\nc", b"a\r\nb\nc\n"),
    ],
)
def test_an_edit_follows_the_file(data, old, new, expected):
    assert spliced(data, old, new, every=False) == expected


TEXT = st.text("ab\n", max_size=12)


@given(
    st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r\n", b"\xe9"]), max_size=20),
    st.text("ab\n", min_size=1, max_size=2),
    TEXT,
)
def test_line_endings_never_change_what_an_edit_means(pieces, old, new):
    data = b"".join(pieces)
    flat = data.replace(b"\r\n", b"\n")
    assume(old.encode() in flat)
    expected = flat.replace(old.encode(), new.encode())
    assert spliced(data, old, new, every=True).replace(b"\r\n", b"\n") == expected
    assert spliced(data, old, old, every=True) == data
    if b"\n" in flat:
        assert spliced(flat.replace(b"\n", b"\r\n"), old, new, every=True) == expected.replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("data", "old", "message"),
    [
        (b"hidden x\ny\nx\n", "x", r"2 times \(first on lines 1, 3\)"),
        (b"hidden aaa", "aa", "2 times"),
        (b"hidden\n\tport = 80\n", "  port = 80", "Line 2 differs"),
        (b"hidden caf\xe9", "caf\ufffd", "not UTF-8"),
        (b"hidden", "x", "Read the file again"),
    ],
)
def test_a_failed_match_says_why_without_quoting_the_file(data, old, message):
    with pytest.raises(ReeveError, match=message) as raised:
        spliced(data, old, "", every=False)
    assert "hidden" not in raised.value.message


def test_an_edit_cannot_blow_a_file_up():
    with pytest.raises(ReeveError, match="larger than"):
        spliced(b"a" * 100_000, "a", "b" * 100_000, every=True)


@pytest.mark.parametrize(
    ("data", "content", "expected"),
    [
        (b"", "a\r\nb\n", b"a\r\nb\n"),
        (BOM + b"a\r\n", "b\nc\r\n", BOM + b"b\r\nc\r\n"),
        (BOM + b"a\n", "\ufeffb\n", BOM + b"b\n"),
        (b"a\nb\r\nc\n", "a\nb\nd\n", b"a\nb\r\nd\n"),
        (b"\0\r\n", "a\n", b"a\n"),
    ],
)
def test_a_rewrite_keeps_the_files_conventions(data, content, expected):
    assert rewritten(data, content) == expected


def test_a_rewrite_does_not_put_replacement_marks_over_latin_1():
    with pytest.raises(ReeveError, match="edit_file"):
        rewritten(b"caf\xe9\n", "caf\ufffd\nmore\n")
