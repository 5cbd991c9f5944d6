import asyncio
import subprocess
import sys
from pathlib import Path

from support.installation import sh
from support.plugins import add_agent, install, python

from reeve import Hooks, Runtime
from reeve.plugin import Entry, Intent, Registry
from reeve.testing import say

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/plugin/reeve-agent-tidy"
REMEMBERING = """
import os
from reeve.plugin import serve

async def work(exchange):
    if exchange.prompt == "Fail":
        raise LookupError("no sheep")
    open(f"{exchange.cwd}/{exchange.session_id}.session", "w").close()
    exchange.spend(7, 3)
    exchange.say(f"{exchange.resumed} {exchange.prompt}")

serve(work, name="keeper", can_resume=lambda name: os.path.exists(f"{os.environ['KEPT']}/{name}.session"))
"""
ANSWERING = """
from reeve import ReeveError
from reeve.plugin import serve

async def work(exchange):
    async def attempt(call):
        try:
            return await call
        except ReeveError as error:
            exchange.say(f"{error.kind} ")

    await attempt(exchange.interactions.list())
    for words in exchange.prompt.split(","):
        if settled := await attempt(exchange.interactions.respond(*words.split())):
            exchange.say(f"{settled.status} by {settled.answered_by} ")

serve(work, name="clerk")
"""


def plugin(reeve, name, source):
    (path := reeve.root / f"{name}.py").write_text(source)
    install(reeve, name, python(path))


def test_the_example_parks_and_then_does_what_was_approved(reeve, embedded):
    install(reeve, "tidy", python(EXAMPLE))
    for name in ("app.log", "app.log.1", "app.log.2.gz"):
        (reeve.work / name).touch()
    parked = embedded.run(agent="tidy")
    assert embedded.request(parked).context.command == "rm -- app.log.1 app.log.2.gz"
    assert embedded.approve(parked).text == "Rotated logs removed: 2."
    assert [path.name for path in reeve.work.iterdir()] == ["app.log"]
    assert EXAMPLE.read_text() in (ROOT / "docs/plugins.md").read_text()


def test_a_session_is_resumed_or_else_begun_anew_from_the_journal(reeve, embedded):
    plugin(reeve, "keeper", REMEMBERING)
    add_agent(reeve, "keeper", env={"KEPT": str(reeve.work)})
    first = embedded.run(agent="keeper", prompt="One")
    assert (first.text, first.usage.input_tokens) == ("False One", 7)
    assert embedded.run(thread=first.thread_id, prompt="Two").text == "True Two"
    next(reeve.work.glob("*.session")).unlink()
    anew = embedded.run(thread=first.thread_id, prompt="Three").text
    assert anew.startswith("False")
    assert '{"user": "One"}' in anew
    assert embedded.run(agent="keeper", prompt="Fail").failure.message == "The plugin failed: LookupError: no sheep."


def test_a_port_needs_a_token():
    done = subprocess.run([sys.executable, EXAMPLE, "--port", "0"], capture_output=True, text=True, env={})
    assert (done.returncode, "REEVE_PLUGIN_TOKEN" in done.stderr) == (2, True)


class Asking:
    async def run(self, exchange):
        await exchange.permit(Intent(command="systemctl restart app"))


def test_grants_are_separate_and_never_cover_a_request_for_an_agents_own_tool(reeve, embedded):
    plugin(reeve, "clerk", ANSWERING)
    install(reeve, "reader", python(reeve.root / "clerk.py"))
    add_agent(reeve, "clerk", grants=["interactions.write"])
    add_agent(reeve, "reader", grants=["interactions.read"])
    reeve.script(sh("touch made"), say("Made."))
    (registry := Registry()).register(Entry(name="asking", agent=Asking()))

    async def session():
        async with Runtime(reeve.home, env=reeve.env, hooks=Hooks(agents=registry)) as runtime:

            async def run(agent, prompt="Go"):
                thread = await runtime.create_thread(reeve.work)
                return await runtime.wait((await runtime.submit(thread.id, prompt, agent=agent)).id)

            builtin, asking = await run("builtin"), await run("asking")
            [theirs], [own] = builtin.pending, asking.pending
            reader = await run("reader", f"{theirs} allow_once")
            clerk = await run("clerk", f"{own} allow_once,{theirs} allow_always,{theirs} allow_once")
            return reader.text, clerk.text, (await runtime.wait(builtin.turn_id)).text

    assert asyncio.run(session()) == (
        "permission_denied ",
        "permission_denied permission_denied permission_denied approved by plugin:clerk ",
        "Made.",
    )


def test_the_command_line_offers_the_inbox_and_a_bare_node_does_not(reeve, embedded):
    plugin(reeve, "clerk", ANSWERING)
    add_agent(reeve, "clerk", grants=["interactions.read", "interactions.write"])
    assert embedded.run(agent="clerk", prompt="ask_0 allow_once").text == "unsupported unsupported "
    assert reeve.json("run", "ask_0 allow_once", "--agent", "clerk")["text"] == "not_found "
