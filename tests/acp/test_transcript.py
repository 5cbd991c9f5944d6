import pytest

from reeve.acp.transcript import Speech
from reeve.runtime.feed import Live

RETRY, BEHIND = Live("notice", "Retrying.", 0), Live("fell_behind", "", 0)


@pytest.mark.parametrize(
    ("preview", "stored", "shown"),
    [
        (["One. "], "One. Two.", "One. Two."),
        (["One. "], "One.", "One. "),
        (["One. ", RETRY, "One. ", "Two. "], "One. Two. Three.", "One. Two. Three."),
        (["One. ", RETRY, "Uno. "], "Uno. Dos.", "One. \n\nUno. Dos."),
        (["One. ", BEHIND, "Three. "], "One. Two. Three. ", "One. Two. Three. "),
    ],
)
def test_the_editor_gets_each_word_once(preview, stored, shown):
    speech = Speech(midway=False)
    updates = [update for it in preview for update in speech.preview(Live("text", it, 0) if type(it) is str else it)]
    updates += speech.finish(stored)
    assert "".join(it["content"]["text"] for it in updates if it["sessionUpdate"] == "agent_message_chunk") == shown
