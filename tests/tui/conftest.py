"""The UI under Textual's pilot, joined by its real channel to a runtime in the same process."""

import asyncio
import socket
from contextlib import aclosing

import pytest
from support.embedding import eventually

from reeve.tui import approval, request
from reeve.tui.app import ReeveApp
from reeve.tui.channel import Channel
from reeve.tui.host import Host
from reeve.tui.link import Start


class Desk:
    def __init__(self, pilot, node):
        self.pilot, self.app, self.node = pilot, pilot.app, node

    @property
    def state(self):
        return self.app.session.state

    def strips(self):
        return self.app.screen._compositor.render_strips()

    def screen(self):
        return "\n".join(strip.text for strip in self.strips())

    async def shows(self, text, *, present=True):
        try:
            await eventually(lambda: (text in self.screen()) == present)
        except TimeoutError:
            raise AssertionError(f"Waited in vain on {text!r}:\n{self.screen()}") from None
        return self.screen()

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def send(self, text, key="enter"):
        self.app.composer.put(text)
        self.app.screen.set_focus(self.app.composer.editor)
        await self.press(key)

    async def asked(self, text):
        await self.shows(text)
        await eventually(lambda: self.app.request and self.app.request.has_class("live"))
        return self.screen()

    async def idle(self):
        await eventually(lambda: self.state.seq and not self.state.turns)

    def place_of(self, text):
        return next((row.index(text), y) for y, row in enumerate(self.screen().split("\n")) if text in row)


@pytest.fixture
def desk(reeve, embedded, monkeypatch):
    """Runs a scenario. A request is live at once, and a copy reaches no real clipboard."""
    monkeypatch.chdir(reeve.work)
    monkeypatch.setattr(request, "GRACE_SECONDS", 0)
    monkeypatch.setattr(approval, "REPEAT_SECONDS", 0)
    monkeypatch.setattr(approval, "DECIDING_SECONDS", 0.01)
    for name in ("TMUX", "DISPLAY", "WAYLAND_DISPLAY", "TERM_PROGRAM", "REEVE_THEME", "COLORFGBG"):
        monkeypatch.delenv(name, raising=False)

    def run(scenario, size=(80, 24), **start):
        async def session(node):
            ours, theirs = socket.socketpair()
            async with aclosing(Host(node)) as host:
                serving = asyncio.create_task(host.serve(ours))
                async with ReeveApp(Channel(theirs), Start(**start)).run_test(size=size) as pilot:
                    await scenario(Desk(pilot, node))
                await serving

        embedded.do(session)

    return run
