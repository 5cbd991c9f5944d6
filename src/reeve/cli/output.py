"""Printing. Text from models, tools and users reaches the terminal only as text."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from reeve.core.text import visible

FAILED, USAGE, PARKED, INTERRUPTED = 1, 2, 10, 130

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def styled(text: str, **style: Any) -> str:
    """click drops the styles again where the stream is no terminal."""
    text = visible(text)
    return click.style(text, **style) if style and not os.environ.get("NO_COLOR") else text


def say(text: str = "", **style: Any) -> None:
    click.echo(styled(text, **style))


def warn(text: str = "", **style: Any) -> None:
    click.echo(styled(text, **style), err=True)


def emit(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Plain columns that `grep` and `awk` can read, one row a line."""
    cells = [[visible(str(cell)).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        say(line, **({} if number else {"bold": True}))


def moment(stamp: str) -> str:
    return f"{stamp[:19]}Z"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:.2f}"
