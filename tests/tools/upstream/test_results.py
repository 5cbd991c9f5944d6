import base64
import json

import pytest

from reeve.tools.upstream.results import result_of

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").decode()


def text(value):
    return {"type": "text", "text": value}


def blob(raw):
    return {"type": "resource", "resource": {"uri": "file:///a", "blob": base64.b64encode(raw).decode()}}


def test_every_kind_of_part_reaches_a_model_as_text_and_a_client_as_it_was():
    content = [
        text("hello"),
        {"type": "resource", "resource": {"uri": "file:///a", "text": "inside"}},
        {"type": "resource_link", "uri": "file:///b", "name": "b"},
        {"type": "image", "data": PNG, "mimeType": "image/png"},
        blob(b"\0\1"),
    ]
    result = result_of({"content": content, "structuredContent": {"a": 1}, "_meta": {"x": 1}}, None)
    assert [(passage.label, passage.text) for passage in result.passages] == [
        ("", "hello"),
        ("file:///a", "inside"),
        ("link", "file:///b\nb"),
        ("", "(image/png, 16 bytes, not shown)"),
        ("file:///a", "(binary data, 2 bytes, not shown)"),
    ]
    assert result.data == {"content": content, "structuredContent": {"a": 1}, "isError": False}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_a_blob_that_is_text_is_decoded_so_that_it_can_be_redacted(encoding):
    result = result_of({"content": [blob("# café\npassword = hunter2\n".encode(encoding))]}, None)
    [part] = result.data["content"]
    assert part["resource"].keys() == {"uri", "text"}
    assert "password = hunter2" in part["resource"]["text"]


def test_an_image_that_is_text_is_decoded_too():
    part = {"type": "image", "mimeType": "image/svg+xml", "data": base64.b64encode(b"<svg/>").decode()}
    assert result_of({"content": [part]}, None).data["content"] == [text("<svg/>")]


@pytest.mark.parametrize(
    ("whole", "kept"),
    [
        ("one\n" + "t" * 99, ["one\n"]),
        ("t" * 99, []),
        ("one\n-----BEGIN PRIVATE KEY-----\nAAAA\n" + "B" * 64, ["one\n"]),
        (json.dumps({"a": 1, "b": "t" * 99}), ['{\n  "a": 1,\n']),
    ],
)
def test_a_cap_keeps_only_whole_lines_and_whole_keys(whole, kept):
    result = result_of({"content": [text("0"), text(whole), text("2")], "structuredContent": {"all": whole}}, 50)
    *shown, note = [passage.text for passage in result.passages]
    assert shown == ["0", *kept]
    assert "capped at 50 bytes" in note
    assert result.data == {"content": [*map(text, shown), text(note)], "isError": False}
    assert all(passage.after for passage in result.passages[1:-1])
