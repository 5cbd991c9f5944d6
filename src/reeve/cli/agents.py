"""`reeve agents`."""

import click

from reeve.agents.entry import AgentInfo
from reeve.cli.agent_serving import serve
from reeve.cli.opening import with_node
from reeve.cli.output import emit, json_option, say, table, warn
from reeve.runtime.node import Node

_CONTROLS = {
    "hosted": "Its own tools are off and it uses Reeve's, so every promise holds.",
    "observed": "It has tools of its own. Reeve judges what it asks about, and cannot hide secrets from its model.",
}


@click.group()
def agents() -> None:
    """The agents that `--agent` can name."""


agents.add_command(serve)


@agents.command("list")
@json_option
def list_agents(as_json: bool) -> None:
    """Each agent's kind and control level, and why it is unavailable if it is. None is started."""

    async def work(node: Node) -> None:
        entries, failures = node.store.agents()
        found = list(map(AgentInfo.of, entries))
        if as_json:
            emit({"agents": found, "failures": failures})
            return
        rows = [
            (it.name, it.kind, it.control, "yes" if it.available else "no", it.reason or it.description) for it in found
        ]
        table(("NAME", "KIND", "CONTROL", "AVAILABLE", "ABOUT"), rows)
        for failure in failures:
            warn(failure.message, fg="yellow")

    with_node(work)


@agents.command()
@click.argument("name")
@json_option
def info(name: str, as_json: bool) -> None:
    """One agent in full."""

    async def work(node: Node) -> AgentInfo:
        return AgentInfo.of(node.store.agent(name))

    it = with_node(work)
    if as_json:
        emit(it)
        return
    say(f"{it.name}: {it.description}" if it.description else it.name, bold=True)
    facts = {
        "Kind": it.kind,
        "Control": f"{it.control}. {_CONTROLS[it.control]}",
        "Available": "yes" if it.available else f"no. {it.reason}",
        "Model": it.model,
        "Can do": ", ".join(it.capabilities),
    }
    for label, value in facts.items():
        if value:
            say(f"  {label:11}{value}")
