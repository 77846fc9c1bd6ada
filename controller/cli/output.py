"""What commands print, and the codes that they exit with."""

import json
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, NoReturn

import typer

from controller.logs import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


class Exit(IntEnum):
    FAILED = 1
    WRONG_CALL = 2
    UNREACHABLE = 3
    INCOMPLETE = 4


def say(line: str) -> None:
    typer.echo(printable(line))


def warn(line: str) -> None:
    typer.echo(printable(line), err=True)


def fail(message: str, code: Exit) -> NoReturn:
    for line in message.split("\n"):
        warn(f"baryon: {line}")
    raise typer.Exit(code)


def print_json(value: object) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Plain columns that are never wrapped or cut, so that grep and awk can read them."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    for row in (heading, *rows):
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
