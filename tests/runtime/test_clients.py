import asyncio
from contextlib import aclosing

from support.embedding import eventually
from support.installation import fake_token

from reeve.core.placeholders import placeholders_in
from reeve.runtime.clients import ClientSession

WAITS = "touch started; until [ -e go ]; do sleep 0.02; done; echo ended"


def connect(reeve, embedded, work, **overrides):
    async def session(node):
        options = {"own": True, "upstream": True, "warn": print, "overrides": overrides}
        async with aclosing(ClientSession(node, "client", str(reeve.work), **options)) as client:
            return await work(node, client)

    return embedded.do(session)


def outcomes(reeve):
    return [entry["outcome"] for entry in reeve.json("audit", "list")["entries"]]


def test_a_call_that_waits_for_a_person_holds_up_no_other(reeve, embedded):
    async def work(node, client):
        assert "run_command" in [tool.name for tool in await client.tools()]
        assert not node.journal.threads()
        seen = await client.begin("read_file", {"path": ".env"}).next()
        write = client.begin("write_file", {"path": "copy", "content": placeholders_in(seen.text)[0]})
        request = await write.next()
        assert (await client.begin("run_command", {"command": "ls -A"}).next()).text == "exit status 0\n.env"
        assert "no tool `delegate`" in (await client.begin("delegate", {"prompt": "x"}).next()).text
        await node.interactions.respond(request.id, "allow_once")
        return await write.next()

    (reeve.work / ".env").write_text(f"TOKEN={fake_token()}\n")
    assert connect(reeve, embedded, work).status == "ok"
    assert (reeve.work / "copy").read_text() == fake_token()
    [thread] = reeve.json("threads", "list")["threads"]
    assert thread["status"] == "done"
    assert "no agent" in reeve("resume", thread["id"], "Hello", expect=1).stderr


def test_leaving_cancels_what_has_not_started_and_lets_the_rest_finish(reeve, embedded):
    async def work(node, client):
        running = client.begin("run_command", {"command": WAITS})
        await eventually((reeve.work / "started").exists)
        request = await client.begin("run_command", {"command": "sh never.sh"}).next()
        asyncio.get_running_loop().call_later(0.3, (reeve.work / "go").touch)
        return running, request

    running, request = connect(reeve, embedded, work, allow="change")
    assert running.news.get_nowait().text == "exit status 0\nended"
    assert reeve.json("inbox", request.id)["status"] == "cancelled"
    assert outcomes(reeve) == ["ok", "cancelled"]


def test_a_person_can_stop_a_clients_command(reeve, embedded):
    async def work(node, client):
        running = client.begin("run_command", {"command": WAITS})
        await eventually((reeve.work / "started").exists)
        await asyncio.to_thread(reeve, "threads", "stop", node.journal.threads()[0].id)
        return await running.next()

    assert connect(reeve, embedded, work, allow="change").status == "stopped"


def test_each_call_meets_the_config_as_it_is_now(reeve, embedded):
    async def work(node, client):
        first = await client.begin("run_command", {"command": "touch one"}).next()
        reeve.configure("read_only = true")
        return first.status, (await client.begin("run_command", {"command": "touch two"}).next()).status

    reeve.configure('allow = "change"')
    assert connect(reeve, embedded, work) == ("ok", "denied")
