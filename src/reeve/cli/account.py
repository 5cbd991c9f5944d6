"""`reeve account`."""

import click

from reeve.cli.opening import with_node
from reeve.cli.output import dollars, emit, json_option, say, table
from reeve.core.conversation import Usage


@click.command()
@json_option
def account(as_json: bool) -> None:
    """Tokens and cost by day (UTC) and model. A model with no known price counts as free."""
    result = with_node(lambda node: node.backend.account())
    if as_json:
        emit(result)
        return
    say(f"User {result.user}, backend {result.backend}, tier {result.tier}.\n")
    rows = [(spend.day, spend.model, *_figures(spend.usage)) for spend in result.days]
    table(("DAY", "MODEL", "INPUT", "CACHED", "OUTPUT", "COST"), [*rows, ("total", "", *_figures(result.usage))])


def _figures(usage: Usage) -> tuple[str, ...]:
    return f"{usage.input_tokens:,}", f"{usage.cached_tokens:,}", f"{usage.output_tokens:,}", dollars(usage.cost_usd)
