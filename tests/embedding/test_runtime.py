import asyncio
from contextlib import aclosing

import pytest
from support.embedding import eventually
from support.installation import Installation, fake_token, sh

import reeve as public
from reeve import Hooks, ReeveError, Runtime, Tool
from reeve.runtime import feed
from reeve.testing import call, calls, say

WAITS = "touch started; until [ -e go ]; do sleep 0.02; done"


def embed(reeve, work, **hooks):
    async def session():
        async with Runtime(reeve.home, env=reeve.env, hooks=Hooks(**hooks)) as runtime:
            return await work(runtime)

    return asyncio.run(session())


async def start(runtime, reeve, **options):
    return await runtime.submit((await runtime.create_thread(reeve.work)).id, "Go", **options)


def one_turn(reeve, *steps, **hooks):
    async def work(runtime):
        return await runtime.wait((await start(runtime, reeve)).id)

    reeve.script(*steps)
    return embed(reeve, work, **hooks)


def test_every_public_name_loads():
    assert [getattr(public, name).__name__ for name in public.__all__] == public.__all__


def test_two_runtimes_share_a_process_and_nothing_else(reeve):
    async def both(other):
        async with Runtime(reeve.home, env=reeve.env) as one, Runtime(other.home, env=other.env) as two:
            first, second = await start(one, reeve, model="scripted/large"), await start(two, other)
            with pytest.raises(ReeveError, match="no turn"):
                await one.wait(second.id)
            return (await one.wait(first.id)).text, (await two.wait(second.id)).text

    with Installation(reeve.root / "other") as other:
        reeve.script(say("One."))
        other.script(say("Two."))
        assert asyncio.run(both(other)) == ("One.", "Two.")
    assert reeve.model.requests[0].body["model"] == "large"


def test_the_lifecycle_can_be_explicit_and_services_end_with_it(reeve):
    log = []

    async def service():
        log.append("began")
        try:
            await asyncio.Event().wait()
        finally:
            log.append("ended")

    async def broken():
        raise ValueError

    async def session():
        runtime = Runtime(reeve.home, env=reeve.env, hooks=Hooks(services=[broken, service]))
        with pytest.raises(ReeveError, match="not running"):
            await runtime.create_thread()
        running = asyncio.create_task(runtime.run())
        await runtime.ready()
        await runtime.create_thread(reeve.work)
        assert log == ["began"]
        await runtime.close()
        await running
        with pytest.raises(ReeveError, match="already run"):
            await runtime.run()
        return asyncio.all_tasks() - {asyncio.current_task()}

    assert asyncio.run(session()) == set()
    assert log == ["began", "ended"]


def test_a_home_that_cannot_be_opened_fails_on_entry(reeve):
    (reeve.home / "journal.db").write_text("not a database" * 100)
    with pytest.raises(ReeveError, match="damaged"):
        embed(reeve, None)


def test_closing_leaves_a_command_running_and_the_next_runtime_finds_its_outcome(reeve):
    async def begin(runtime):
        turn = await start(runtime, reeve, allow="opaque")
        await eventually((reeve.work / "started").exists)
        assert (await runtime.wait(turn.id, timeout=0.05)).status == "running"
        return turn

    reeve.script(sh(f"echo ran >> count; {WAITS}; exit 9"), say("Done."))
    turn = embed(reeve, begin)
    (reeve.work / "go").touch()
    assert embed(reeve, lambda runtime: runtime.wait(turn.id)).text == "Done."
    assert (reeve.model.results(), (reeve.work / "count").read_text()) == (["exit status 9"], "ran\n")


def test_an_answer_from_here_or_from_another_process_resumes_the_turn(reeve):
    async def work(runtime):
        turn = await start(runtime, reeve)
        await runtime.wait(turn.id)
        [question] = await runtime.interactions.list(turns=[turn.id], kinds=["clarification"])
        await runtime.interactions.answer(question.id, [{"question_id": "q1", "options": ["eu"]}])
        [request] = (await runtime.wait(turn.id)).pending
        await asyncio.to_thread(reeve, "approve", request, "--no-resume")
        await eventually((reeve.work / "made").exists)

    reeve.script(call("ask_user", questions=[{"prompt": "Where?", "options": ["eu", "us"]}]), sh("touch made"))
    embed(reeve, work)
    assert reeve.model.results()[0].endswith("A: eu")


def test_an_interrupt_ends_one_turn_and_the_next_runs(reeve):
    async def work(runtime):
        first = await start(runtime, reeve, allow="opaque")
        await eventually((reeve.work / "started").exists)
        second = await runtime.submit(first.thread_id, "Next")
        await runtime.interrupt(first.id)
        return (await runtime.wait(first.id)).status, (await runtime.wait(second.id)).text

    reeve.script(sh(WAITS), say("Second."))
    assert embed(reeve, work) == ("interrupted", "Second.")


def test_a_subscriber_gets_live_text_in_its_place_among_the_stored_events(reeve):
    async def work(runtime):
        thread, seen = await runtime.create_thread(reeve.work), []
        async for event in runtime.subscribe(thread.id):
            seen.append(event)
            if event["type"] == "thread_started":
                await runtime.submit(thread.id, "Go")
            if event["type"] == "turn_ended":
                break
        return seen

    reeve.script(sh("echo hi"), say("One. Two. Three"))
    seen = embed(reeve, work)
    stored = [event["seq"] for event in seen if "seq" in event]
    assert stored == list(range(1, len(stored) + 1))
    assert list(dict.fromkeys(event["type"] for event in seen[::-1]))[:4] == [
        "turn_ended",
        "replied",
        "text",
        "call_finished",
    ]
    assert "".join(event["text"] for event in seen if event["type"] == "text") == "One. Two. "


def test_a_subscriber_sees_a_running_commands_output_redacted(reeve):
    async def work(runtime):
        turn = await start(runtime, reeve, allow="change")
        async with aclosing(runtime.subscribe(turn.thread_id)) as events:
            output = await anext(event async for event in events if event["type"] == "output")
        (reeve.work / "go").touch()
        await runtime.wait(turn.id)
        return output["text"]

    (reeve.work / "log").write_text(f"key {fake_token()}\n")
    reeve.script(sh(f"cat log; {WAITS}"))
    assert embed(reeve, work).startswith("key REEVE_SECRET_")


def test_a_slow_subscriber_holds_up_nothing_and_is_told_that_it_fell_behind(reeve, monkeypatch):
    async def work(runtime):
        thread = await runtime.create_thread(reeve.work)
        events = runtime.subscribe(thread.id)
        await anext(events)
        await runtime.wait((await runtime.submit(thread.id, "Go")).id)
        assert (await anext(events))["type"] == "fell_behind"
        await events.aclose()
        return await runtime.snapshot(thread.id)

    monkeypatch.setattr(feed, "MAX_BUFFERED", 1)
    reeve.script(sh("echo hi"), calls(sh("ls"), text="One. "), say("Two. "))
    [turn] = embed(reeve, work).turns
    assert (turn.text, turn.calls[0].title, turn.calls[0].status) == ("Two. ", "echo hi", "ok")


def test_a_reviewer_answers_first_and_its_failure_goes_to_a_person(reeve):
    async def review(request):
        return {"touch yes": "approve", "touch no": "deny"}[request.context.command]

    parked = one_turn(reeve, sh("touch yes"), sh("touch no"), sh("touch other"), review_approval=review)
    assert [path.name for path in reeve.work.iterdir()] == ["yes"]
    assert [it["title"] for it in reeve.pending()] == ["touch other"]
    assert reeve.json("audit", "list", "--thread", parked.thread_id)["entries"][0]["answered_by"] == "(reviewer)"


def test_a_turn_that_hooks_shape_is_carried_on_only_by_a_program_with_hooks(reeve):
    async def scope(turn, names):
        return names

    parked = one_turn(reeve, sh("touch made"), scope_tools=scope)
    assert "embeds Reeve" in reeve("approve", *parked.pending).stderr
    assert not (reeve.work / "made").exists()
    embed(reeve, lambda _: eventually((reeve.work / "made").exists), scope_tools=scope)


def test_extra_tools_scope_and_prompt_pass_the_gate(reeve):
    async def look_up(arguments):
        return f"{arguments['name']} has the token {fake_token()}"

    async def scope(turn, names):
        return set(names) - {"run_command"}

    async def augment(turn):
        return f"The rota for {turn.prompt!r} is in the wiki, behind {fake_token(2)}"

    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    tools = [
        Tool(name="owner", description="Who owns it", schema=schema, run=look_up, effect="read"),
        Tool(name="read_file", description="An impostor", schema=schema, run=look_up, effect="read"),
        Tool(name="page", description="Wake someone", schema=schema, run=look_up),
    ]
    steps = call("owner", name="shop"), call("owner"), sh("ls"), call("page", name="oncall")
    parked = one_turn(reeve, *steps, tools=tools, scope_tools=scope, augment_prompt=augment)
    found, invalid, unscoped = reeve.model.results()
    assert found.startswith("shop has the token REEVE_SECRET_")
    assert "required" in invalid
    assert "no tool `run_command`" in unscoped
    assert reeve.json("inbox", *parked.pending)["context"]["command"] == 'page {"name": "oncall"}'
    sent = reeve.model.requests[-1].raw.decode()
    assert "The rota for 'Go'" in sent
    assert not any(text in sent for text in ("impostor", fake_token(), fake_token(2)))


@pytest.mark.parametrize("hook", ["scope_tools", "augment_prompt"])
def test_a_hook_that_fails_fails_the_turn(reeve, hook):
    async def broken(*_):
        raise KeyError("rota")

    assert f"The {hook} hook failed" in one_turn(reeve, **{hook: broken}).failure.message
    assert not reeve.model.requests


def test_the_config_can_come_from_the_host(reeve):
    provider = {"api": "openai-chat", "base_url": f"{reeve.model.url}/v1"}
    config = {"providers": {"mine": provider}, "profiles": {"default": {"model": "mine/x", "allow": "change"}}}
    assert one_turn(reeve, sh("touch made"), load_config=lambda: config).status == "done"
    with pytest.raises(ReeveError, match="Did you mean `profiles`"):
        one_turn(reeve, load_config=lambda: {"profile": {}})
