import pytest

from reeve.core.clock import seconds
from reeve.core.config import load_config, parse_config
from reeve.core.errors import ConfigError
from reeve.core.tomlfile import MAX_BYTES, Watched

TEXT = '[profiles.default]\nmodel = "a/b"\nallow = "change"\n\n[profiles.careful]\nallow = "read"\nmax_steps = 5\n'


def test_a_profile_inherits_only_what_it_does_not_set():
    careful = parse_config(TEXT, "config.toml").profile("careful", {"privacy": True})
    assert (careful.model, careful.allow, careful.max_steps, careful.privacy) == ("a/b", "read", 5, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[profiles.ops]\nalow = "change"', ["profiles.ops.alow", "`allow`"]),
        ('[profiles.ops]\nallow = "Change"', ["profiles.ops.allow", "`change`"]),
        ('[profiles.ops]\nallow = "destroy"', ["read, change, opaque"]),
        ('[profiles.ops]\nmax_steps = "9"', ["profiles.ops.max_steps", "int"]),
        ("[profiles.ops]\nmax_steps = 0", ["profiles.ops.max_steps"]),
        ('[profiles.ops]\ntimeout = "soon"', ["profiles.ops.timeout"]),
        ('[providers.x]\napi = "openai"', ["providers.x.api", "`openai-chat`"]),
        ("[Profiles.ops]", ["Profiles", "`profiles`"]),
        ("[profiles", ["not valid TOML"]),
        ('[profiles.default]\r\nmodel =\u00a0"local"', ["line 2", "NO-BREAK SPACE"]),
        ("[profiles.default]\nmodel = \u201clocal\u201d", ["LEFT DOUBLE QUOTATION MARK"]),
        ("a = " + "[" * 5000, ["not valid TOML"]),
    ],
    ids=range(12),
)
def test_a_mistake_names_the_file_the_key_and_the_way_out(text, words):
    with pytest.raises(ConfigError) as caught:
        parse_config(text, "config.toml")
    assert all(word in caught.value.message for word in ["config.toml", *words]), caught.value.message


def test_an_unknown_profile_points_to_a_known_one():
    with pytest.raises(ConfigError, match="`careful`"):
        parse_config(TEXT, "config.toml").profile("carefull")


def test_a_file_saved_on_windows_means_the_same(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode())
    assert load_config(tmp_path / "c.toml") == parse_config(TEXT, "")


@pytest.mark.parametrize(
    ("data", "cause"), [(TEXT.encode("utf-16"), "UTF-8"), (b"#" * (MAX_BYTES + 1), "larger")], ids="ab"
)
def test_a_file_that_cannot_be_config_is_refused(tmp_path, data, cause):
    (tmp_path / "c.toml").write_bytes(data)
    with pytest.raises(ConfigError, match=cause):
        load_config(tmp_path / "c.toml")


def test_a_watched_file_is_read_again_only_after_a_change(tmp_path):
    watched = Watched(tmp_path / "c.toml", load_config)
    assert watched.get().profile("default").model is None
    (tmp_path / "c.toml").write_text(TEXT)
    assert watched.get().profile("default").model == "a/b"
    assert watched.get() is watched.get()


def test_durations():
    assert [seconds(text) for text in (90, "90", "1.5m", "2H", "1 d", "1w")] == [90, 90, 90, 7200, 86400, 604800]
