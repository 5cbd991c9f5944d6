import json

import pytest
from support.claude_hook import install

from reeve.core.errors import ConfigError
from reeve.hook.settings import with_hook

COMMAND = "python -m reeve.hook default"
THEIRS = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint é"}]}], "Stop": []}


@pytest.mark.parametrize(
    "text",
    [
        "{}\n",
        '{"a":1.50,"b":"}\\"hooks\\""}',
        '\ufeff{\r\n\t"env" : {"hooks": 1},\r\n\t"list": [1,   2]\r\n}\r\n',
        json.dumps({"hooks": THEIRS, "model": "opus"}, indent=4, ensure_ascii=False),
    ],
)
def test_installing_is_idempotent_and_uninstalling_gives_back_the_same_text(text):
    installed = with_hook(text, "settings", COMMAND)
    before, after = (json.loads(it.encode()) for it in (text, installed))
    assert after["hooks"]["PreToolUse"][-1]["hooks"][0]["command"] == COMMAND
    assert after | {"hooks": None} == before | {"hooks": None}
    assert ("\r\n" in text) == ("\n" in installed and "\n" not in installed.replace("\r\n", ""))
    assert with_hook(installed, "settings", COMMAND) == installed
    assert with_hook(with_hook(text, "settings", f"old/{COMMAND}"), "settings", COMMAND) == installed
    assert with_hook(installed, "settings", None) == text


@pytest.mark.parametrize("text", ['{"a": 1,}', "// note\n{}", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_settings_that_make_no_sense_are_refused(text):
    with pytest.raises(ConfigError, match="not changed"):
        with_hook(text, "settings", COMMAND)


def test_the_commands_edit_through_a_link_and_say_what_is_not_protected(reeve):
    (real := reeve.work / "dotfile").write_text(original := '\ufeff{"model": "opus"}')
    (reeve.user / ".claude").mkdir()
    (reeve.user / ".claude/settings.json").symlink_to(real)
    assert "reeve.hook" in install(reeve)
    assert "hide secrets" in reeve("hook", "install", "claude").stdout
    reeve("hook", "uninstall", "claude")
    assert real.read_text() == original
    real.write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in reeve("hook", "install", "claude", expect=2).stderr
