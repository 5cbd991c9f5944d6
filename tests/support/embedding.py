"""The runtime inside the test's own process, which spares each step the start of an interpreter."""

import asyncio

from reeve.core.home import Home
from reeve.runtime.runtime import Runtime


async def begin(runtime, cwd, prompt="Go", thread=None, **overrides):
    """Queue a turn, in a new thread unless one is given, and return its id."""
    setup = runtime.store.state(thread).setup if thread else None
    settings = await runtime.settings(str(cwd), None, overrides, setup)
    return await runtime.submit(thread or await runtime.create_thread(str(cwd)), prompt, settings)


async def eventually(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value


class Embedded:
    """Each method opens the home anew, as a separate command would."""

    def __init__(self, installation):
        self.installation = installation

    def do(self, work):
        async def session():
            async with Runtime(Home(self.installation.home), self.installation.env) as runtime:
                return await work(runtime)

        return asyncio.run(session())

    def look(self, look):
        async def work(runtime):
            return look(runtime)

        return self.do(work)

    def run(self, *steps, prompt="Go", thread=None, on_ask="park", **overrides):
        async def work(runtime):
            return await runtime.follow(
                await begin(runtime, self.installation.work, prompt, thread, **overrides), on_ask
            )

        self.installation.script(*steps)
        return self.do(work)

    def follow(self, result, on_ask="park"):
        return self.do(lambda runtime: runtime.follow(result.turn_id, on_ask))

    def request(self, result):
        [pending] = result.pending
        return self.look(lambda runtime: runtime.interactions.get(pending))

    def respond(self, result, option="allow_once"):
        [pending] = result.pending
        self.do(lambda runtime: runtime.interactions.respond(pending, option))

    def approve(self, result, option="allow_once"):
        self.respond(result, option)
        return self.follow(result)

    def state(self, result):
        return self.look(lambda runtime: runtime.store.state(result.thread_id))
