from support.embedding import begin, eventually
from support.installation import fake_token, sh
from textual import events

from reeve.testing import call, calls, say
from reeve.tui import transcript

HOSTILE = "[bold red]a[/] [@click=app.quit]b[/] \x1b[2J\x1b]52;c;eA==\x07 \u202e"


def test_cards_fold_copy_and_keep_foreign_text_as_text(reeve, desk):
    (reeve.work / "data").write_text(f"{HOSTILE}\nTOKEN={fake_token()}\n" + "".join(f"row {n}\n" for n in range(8)))
    reply = f"**Bold** <b>tag</b> &#x202e; [x](https://example.com/y) {HOSTILE}"
    reeve.script(sh("cat data"), say(reply, input_tokens=1500))

    async def scenario(ui):
        await ui.send("[i]Go")
        screen = await ui.shows("1.5k tokens")
        for text in ("[i]Go", "Bold <b>tag</b>", "(https://example.com/y)", "│ [bold red]a[/]", "github·", "6 more"):
            assert text in screen
        assert not {"\x1b", "\x07", "\u202e"} & set(screen)
        assert "REEVE_SECRET" not in screen
        styles = [segment.style for strip in ui.strips() for segment in strip if segment.style]
        assert not any(style.link or "@click" in style.meta for style in styles)
        await ui.pilot.click(offset=ui.place_of("cat data"))
        await ui.shows("row 7")
        (x, y), (_, last) = ui.place_of("row 0"), ui.place_of("row 1")
        await ui.pilot.mouse_down(offset=(x, y))
        await ui.pilot.hover(offset=(x + 9, last))
        await ui.pilot.mouse_up(offset=(x + 9, last))
        await eventually(lambda: ui.app.clipboard)
        assert ui.app.clipboard == "row 0\nrow 1"
        await ui.press("ctrl+o", "ctrl+o")
        await ui.shows("row 7", present=False)
        await ui.send("/copy")
        await eventually(lambda: ui.app.clipboard.startswith("**Bold**"))

    desk(scenario, size=(100, 30))


def test_steering_queueing_and_interrupting_while_output_is_live(reeve, desk):
    reeve.configure('allow = "opaque"')
    wait = "echo $((6 * 7)) so far; until [ -e {} ]; do sleep 0.05; done"
    reeve.script(sh(wait.format("go")), sh(wait.format("never")), say("The next is done."))

    async def scenario(ui):
        await ui.send("Go")
        await ui.shows("42 so far")
        await ui.send("Be careful")
        await ui.send("And then", "ctrl+n")
        assert "↳ Be careful" in await ui.shows("queued: And then")
        (reeve.work / "go").touch()
        await ui.shows("-e never")
        await ui.press("escape")
        assert "Interrupted." in await ui.shows("The next is done.")

    desk(scenario, size=(100, 30))
    assert reeve.model.saw("Be careful")


def test_the_composer(reeve, desk):
    (reeve.work / "logs").mkdir()
    (reeve.work / "logs/a b.log").touch()

    async def scenario(ui):
        editor = ui.app.composer.editor
        await ui.press("@")
        await ui.shows("logs/")
        await ui.press("tab")
        await ui.shows("a b.log")
        await ui.press("enter", "l", "tab")
        await eventually(lambda: editor.text == "@logs/a\\ b.log logs/")
        await ui.press("ctrl+c", "a", "ctrl+j", "b", "backslash", "enter")
        ui.app.post_message(events.Paste("c\r\n\x1b[31md"))
        await eventually(lambda: editor.text == "a\nb\nc\nd")
        await ui.press("enter")
        await ui.idle()
        await ui.press("x", "up")
        assert editor.text == "a\nb\nc\nd"
        await ui.press("down")
        assert editor.text == "x"
        await ui.send("/thraeds")
        await ui.shows("Did you mean")
        await ui.press("ctrl+c", *"/the", "enter")
        await eventually(lambda: not ui.app.current_theme.dark)
        assert await ui.app.session.files(str(reeve.home)) == []

    desk(scenario)


def test_switching_undoing_and_moving_between_threads(reeve, desk):
    reeve.configure('[profiles.bold]\nallow = "change"')
    reeve.env["AWS_PROFILE"] = "prod"
    (reeve.work / "conf").write_text("gzip off\n")
    reeve.script(call("edit_file", path="conf", old="off", new="on"), say("Edited."))

    async def scenario(ui):
        await ui.shows("scripted/m · hosted · aws:prod")
        await ui.press("ctrl+p")
        await ui.shows("Commands")
        await ui.press(*"pro", "enter")
        await ui.shows("in use")
        await ui.press("down", "enter")
        await ui.shows("allows change")
        for refused, why in (("/model nobody/x", "no provider `nobody`"), ("/agent nobody", "agent")):
            await ui.send(refused)
            await eventually(lambda why=why: any(why in it for it in ui.state.said("error")))
        await ui.send("/model scripted/other")
        await ui.send("Turn it on")
        assert "+on" in await ui.shows("Edited.")
        await ui.idle()
        await ui.send("/new")
        await ui.shows("What needs doing?")
        await ui.press("ctrl+t")
        await ui.shows("Turn it on")
        await ui.press("enter")
        assert "scripted/other" in await ui.shows("Edited.")
        await ui.send("/undo")
        await ui.shows("+gzip off")
        await ui.press("u")
        await ui.shows("undid the edit")

    desk(scenario)
    assert reeve.model.requests[0].body["model"] == "other"
    assert (reeve.work / "conf").read_text() == "gzip off\n"


def test_with_no_model_it_guides_and_keeps_the_prompt(reeve, desk):
    (reeve.home / "config.toml").unlink()

    async def scenario(ui):
        await ui.shows("ANTHROPIC_API_KEY")
        await ui.send("Hello")
        await ui.shows("Not sent.")
        reeve.configure()
        await ui.press("enter")
        await ui.shows("finished")

    desk(scenario)


def test_a_long_thread_scrolls_back_to_its_start_and_an_abandoned_turn_resumes(reeve, embedded, desk, monkeypatch):
    monkeypatch.setattr(transcript, "WINDOW", 8)
    done = embedded.run(
        calls(*(call("read_file", path=f"f{n}") for n in range(20))), say("The end."), prompt="The start"
    )
    embedded.do(lambda node: begin(node, reeve.work, "Left behind", done.thread_id))

    async def scenario(ui):
        await ui.shows("Nobody is driving")
        for _ in range(10):
            await ui.press("pageup")
        assert "The start" in ui.screen().split("\n", 1)[1]
        await ui.send("/resume")
        await ui.shows("finished")

    desk(scenario, thread=done.thread_id)
