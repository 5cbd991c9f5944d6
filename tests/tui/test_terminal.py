"""The `reeve` command itself, in tmux."""

import asyncio
import os
import signal

import pytest
from support.installation import sh, until
from support.serving import Server
from support.terminals import Terminal

from reeve.core.errors import ConfigError, ReeveError
from reeve.core.tasks import race
from reeve.testing import say
from reeve.tui.remote import Remote

pytestmark = pytest.mark.heavy


@pytest.fixture(autouse=True)
def _tmux(need):
    need("tmux")


def test_a_killed_ui_loses_nothing_and_a_turn_outlives_quitting(reeve, embedded):
    reeve.script(sh("until [ -e go ]; do sleep 0.05; done; touch made"), say("All **done**."))
    with Terminal(reeve) as terminal:
        terminal.shows("Ask, or type")
        terminal.press("Make", "Space", "x", "BSpace", "it", "Enter")
        assert "Make it" in terminal.shows("Permission needed")
        os.kill(terminal.processes()[1], signal.SIGKILL)
        screen = terminal.shows("echoctl")
        assert all(text in screen for text in ("ended unexpectedly", "A request waits", "exit 1", " icanon"))
        assert terminal.tmux("display-message", "-p", "#{alternate_on}#{mouse_any_flag}") == "00\n"
    thread = screen.split("--thread ")[1].split()[0]
    with Terminal(reeve, "--thread", thread) as terminal:
        terminal.shows("Permission needed")
        terminal.answer("y", "approved by")
        terminal.press("C-q")
        terminal.shows("A turn is under way")
        terminal.press("b")
        assert "goes on in the background" in terminal.shows("exit 0")
    (reeve.work / "go").touch()
    until(lambda: embedded.look(lambda node: node.journal.thread(thread).status) == "done")
    assert (reeve.work / "made").exists()


def test_it_attaches_to_a_server_and_resumes_after_an_outage(reeve, embedded):
    reeve.script(say("First\u2028reply."))
    server = Server(reeve)
    (token := reeve.root / "token").write_text(f"\ufeff{server.token}\r\n")
    for url, kind in ((server.url, "unauthenticated"), (reeve.model.url, "unavailable")):
        with pytest.raises(ReeveError) as refusal:
            asyncio.run(race((stranger := Remote(url, "wrong")).run(), stranger.call("thread_list")))
        assert refusal.value.kind == kind
    with Terminal(reeve, "--connect", server.url, "--token-file", token) as terminal:
        terminal.shows("scripted/m")
        terminal.send("One")
        terminal.shows("reply.")
        server.stop()
        terminal.shows("Reconnecting")
        embedded.run(sh("touch made"), thread=embedded.look(lambda node: node.journal.thread("th_").id))
        reeve.script(say("Second reply."))
        Server(reeve, "--port", server.address[1], token=server.token)
        terminal.shows("│ touch made")
        terminal.answer("y", "approved by")
        assert terminal.shows("Second reply.").count("First") == 1
        terminal.send("/copy")
        until(lambda: terminal.tmux("show-buffer") == "Second reply.")


def test_without_a_terminal_it_prints_the_help(reeve):
    assert "Commands:" in reeve().stdout
    assert "needs a terminal" in reeve("--thread", "x", expect=2).stderr
    assert "after the command" in reeve("--model", "a/b", "run", "Go", expect=2).stderr


@pytest.mark.parametrize(
    "url", ["", "localhost:80", "http://example.invalid", "https://me:token@localhost", "http://["]
)
def test_an_address_that_is_unfit_for_a_token_is_refused(url):
    with pytest.raises(ConfigError):
        Remote(url, "token")
