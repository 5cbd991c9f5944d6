"""A plugin on the SDK that does what the scripted model says."""

import asyncio
import os
import signal
from asyncio.subprocess import PIPE, STDOUT
from contextlib import suppress

import steps

from reeve.plugin import Intent, serve


async def work(exchange):
    heard = exchange.prompt
    while True:
        path = steps.ask(exchange.cwd, heard)
        while not os.path.exists(path):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        text, command = steps.take(path)
        exchange.say(text)
        if not command:
            return
        outcome = await exchange.permit(Intent(command=command))
        heard = await run(exchange, command) if outcome.ok else outcome.text


async def run(exchange, command):
    process = await asyncio.create_subprocess_shell(
        command, cwd=exchange.cwd, stdout=PIPE, stderr=STDOUT, start_new_session=True
    )
    try:
        output = (await process.communicate())[0].decode()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await exchange.report(command, output, failed=process.returncode != 0)
    return output


serve(work, name="scripted")
