"""What commands print, and the codes that they exit with."""

import json
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Annotated, Any, NoReturn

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


def traffic_text(packet: Mapping[str, Any]) -> str:
    """A packet of a capture or of the flow log, such as `tcp 10.0.0.5:40000 > 10.0.0.6:22 syn`."""

    def end(name: str) -> str:
        address, port = packet[name], packet[f"{name}_port"]
        return (
            str(address) if port is None else f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
        )

    return f"{packet['protocol']} {end('source')} > {end('destination')} {packet['detail']}".rstrip()
