"""Every kind of agent streams, is approved and denied, is cancelled, and resumes, behind the same gate."""

import asyncio
from contextlib import aclosing, nullcontext

import pytest
from support import acp_agents, plugins, vendors
from support.embedding import eventually
from support.installation import sh

from reeve import Runtime
from reeve.testing import say

pytestmark = pytest.mark.heavy

KINDS = {
    "builtin": lambda *_: nullcontext("builtin"),
    "claude": vendors.claude,
    "codex": vendors.codex,
    "acp": acp_agents.small_acp,
    "acp-over-mcp": acp_agents.small_acp_over_mcp,
    **plugins.KINDS,
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_agent_conforms(reeve, need, kind):
    def open_runtime():
        return Runtime(reeve.home, env=reeve.env)

    async def park(runtime, thread, *steps):
        reeve.script(*steps)
        parked = await runtime.wait((await runtime.submit(thread.id, "Go", agent=name)).id)
        assert parked.status == "parked", parked
        return parked

    async def session():
        async with open_runtime() as runtime:
            thread = await runtime.create_thread(reeve.work)
            parked = await park(runtime, thread, sh("echo ran >> count"), say("Counted. That is all."))
            assert not (reeve.work / "count").exists()

        async with open_runtime() as runtime:
            streamed = ""
            async with aclosing(runtime.subscribe(thread.id)) as events:
                async for event in events:
                    streamed += event["text"] if event["type"] == "text" else ""
                    if event["type"] == "turn_ended":
                        break
                    if event["type"] == "interaction_opened":
                        await runtime.interactions.respond(*parked.pending, "allow_once")
            assert streamed.startswith("Counted. ")
            assert (await runtime.wait(parked.turn_id)).text == "Counted. That is all."

            parked = await park(runtime, thread, sh("touch denied"), say("Left it."))
            await runtime.interactions.respond(*parked.pending, "reject_once")
            assert (await runtime.wait(parked.turn_id)).text == "Left it."

            reeve.script(sh("touch started; sleep 60"))
            turn = await runtime.submit(thread.id, "Go", allow="change")
            await eventually((reeve.work / "started").exists)
            await runtime.interrupt(turn.id)
            assert (await runtime.wait(turn.id)).status == "interrupted"

            reeve.script(say("Still here."))
            assert (await runtime.wait((await runtime.submit(thread.id, "Hello")).id)).text == "Still here."

    with KINDS[kind](reeve, need) as name:
        asyncio.run(session())
    assert (reeve.work / "count").read_text() == "ran\n"
    assert not (reeve.work / "denied").exists()
