import asyncio

import pytest

from reeve import ReeveError
from reeve.plugin import Entry, Registry

AGENT = '''
class Echo:
    """Says it back."""

    async def run(self, exchange):
        exchange.say(exchange.prompt[::-1])
'''


@pytest.fixture
def installed(reeve, monkeypatch):
    site = reeve.root / "site"
    (site / "mine-1.dist-info").mkdir(parents=True)
    (site / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (site / "mine-1.dist-info/entry_points.txt").write_text("[reeve.agents]\necho = my_agent:Echo\nbroken = absent:X\n")
    (site / "my_agent.py").write_text(AGENT)
    monkeypatch.syspath_prepend(site)
    reeve.env["PYTHONPATH"] = str(site)


def test_entries_are_registered_once_listed_and_closed():
    class Closing:
        closed = False

        async def aclose(self):
            self.closed = True

    registry, agent = Registry(), Closing()
    registry.register(Entry(name="one", agent=agent))
    registry.register(Entry(name="off", why_unavailable=lambda: "It is not installed."))
    with pytest.raises(ReeveError, match="already registered"):
        registry.register(Entry(name="one"))
    assert (registry.list(), registry.list_available()) == (["builtin", "off", "one"], ["builtin", "one"])
    registry.unregister("off")
    with pytest.raises(ReeveError, match="no agent `off`"):
        registry.get("off")
    asyncio.run(registry.close())
    assert agent.closed
    assert [entry.name for entry in registry.entries()] == ["builtin"]


def test_discovery_finds_entry_points_and_reports_what_it_cannot_load(installed):
    registry = Registry()
    assert registry.get_or_discover("echo") is registry.get("echo")
    assert [failure.name for failure in registry.discover()] == ["broken"]
    assert registry.get("echo").description == "Says it back."


def test_an_installed_agent_is_listed_and_runs(reeve, installed):
    assert "`broken` cannot be loaded: ModuleNotFoundError" in reeve("agents", "list").stderr
    done = reeve("run", "stressed", "--agent", "echo")
    assert done.stdout == "desserts\n"
    assert "Agent echo (observed)" in done.stderr
    error = reeve.json("run", "Go", "--agent", "broken", expect=2)["error"]
    assert (error["kind"], error["launch"]["reason"]) == ("launch_admission", "agent_unavailable")


def test_a_model_can_be_wrapped_as_an_agent(reeve):
    reeve.configure('[agents.quick]\nmodel = "scripted/small"')
    assert reeve.json("agents", "info", "quick")["control"] == "hosted"
    reeve("run", "Go", "--agent", "quick")
    assert reeve.model.requests[0].body["model"] == "small"
