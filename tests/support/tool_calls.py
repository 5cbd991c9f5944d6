"""Calling the host tools as the gate does, with no gate."""

import asyncio
import os
import time
from dataclasses import dataclass, field

import jsonschema_rs

from reeve.core.errors import ReeveError
from reeve.core.ids import new_id
from reeve.hosts.hosts import Hosts
from reeve.tools.builtin import host_tools


@dataclass
class Job:
    call_id: str = field(default_factory=lambda: new_id("call"))
    witness: str = ""
    edits: list = field(default_factory=list)

    async def keep(self, edit):
        self.edits.append(edit)

    def kept(self):
        return tuple(self.edits)


class Bench:
    """A working directory, a home and a temporary directory, with the tools that act on them."""

    def __init__(self, root, entries=None, secrets=None):
        self.work, self.user, self.tmp = (root.resolve() / name for name in ("work", "user", "tmp"))
        for folder in (self.work, self.user, self.tmp):
            folder.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.user), "TMPDIR": str(self.tmp), "LANG": "C"}
        self.entries, self.secrets = entries or {}, secrets or {}
        self.hosts = Hosts(str(self.work), self.env, entries=lambda: self.entries, secret=self._secret)
        self.tools = {tool.spec.name: tool for tool in host_tools(self.hosts)}
        self._runner = asyncio.Runner()
        self.wait = self._runner.run

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait(self.hosts.close())
        self._runner.close()

    def _secret(self, name):
        if name not in self.secrets:
            raise ReeveError("not_found", f"The vault has no secret {name!r}.")
        return self.secrets[name]

    def describe(self, name, **arguments):
        return self.wait(self.tools[name].describe(arguments))

    def call(self, name, job=None, **arguments):
        tool, job = self.tools[name], job or Job()
        jsonschema_rs.validate(tool.spec.schema, arguments)
        job.witness = self.wait(tool.witness(arguments, job.call_id))
        result = self.wait(tool.run(arguments, job))
        if result.release:
            result.release()
        return result

    def recover(self, name, job, *, stop=False, **arguments):
        return self.wait(self.tools[name].recover(arguments, job, stop=stop))


async def until(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return value
