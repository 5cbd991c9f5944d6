import pytest
from hypothesis import given
from hypothesis import strategies as st

from reeve.hosts.host import Capture
from reeve.tools.capture import capture_text


def block(label, separator="\n"):
    return separator.join([f"-----BEGIN {label}-----", "body", "body", f"-----END {label}-----"]) + "\n"


PIECES = ["plain\n", "record\0", "bar\r", block("RSA PRIVATE KEY"), block("PGP PRIVATE KEY BLOCK", "\r\n")]
PIECES += [block("PRIVATE KEY", "\\n"), block("EC PRIVATE KEY").rstrip() + block("OPENSSH PRIVATE KEY")]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=8), st.data())
def test_no_part_of_a_line_or_key_is_left_at_a_cut(pieces, data):
    whole = "".join(pieces).encode()
    start = data.draw(st.integers(0, len(whole) - 1))
    end = data.draw(st.integers(start + 1, len(whole)))
    head, rest = capture_text(Capture(whole[:start], end - start, whole[end:])).split("[... ")
    missing, tail = rest.split(" bytes left out ...]\n")
    assert head in ["".join(pieces[:index]) for index in range(len(pieces) + 1)]
    assert tail in ["".join(pieces[index:]) for index in range(len(pieces) + 1)]
    assert len(head) + int(missing.replace(",", "")) + len(tail) == len(whole)


def test_whole_lines_and_keys_beside_a_cut_are_kept():
    key = block("PRIVATE KEY")
    text = capture_text(Capture(f"{key}par".encode(), 10, f"t\n{key}".encode()))
    assert text == f"{key}[... 15 bytes left out ...]\n{key}"


@pytest.mark.parametrize(("complete", "text"), [(True, "a\ntok"), (False, "a\n[... 3 bytes left out ...]\n")])
def test_output_that_broke_off_loses_its_last_partial_line(complete, text):
    assert capture_text(Capture(b"a\ntok"), complete=complete) == text
