"""Colour and tables on a terminal, plain lines in a pipe. Users' text is never markup."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import typer

from controller.cli.output import print_table
from controller.logs import printable

Reply = Mapping[str, Any]


def show(*parts: str | tuple[str, str]) -> None:
    """One line. A part may come with a colour's name, or "bold" or "dim"."""
    typer.echo("".join(printable(part) if isinstance(part, str) else _styled(*part) for part in parts))


def _styled(text: str, style: str) -> str:
    plain = style in ("", "bold", "dim")
    return typer.style(
        printable(text), fg=None if plain else style, bold=style == "bold" or None, dim=style == "dim" or None
    )


def show_table(heading: Sequence[str], rows: Sequence[Sequence[object]], colours: Sequence[str] = ()) -> None:
    """`colours` has a style for each row, or none at all."""
    cells = [[printable(_cell(value)) for value in row] for row in rows]
    if not sys.stdout.isatty():
        print_table(heading, cells)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in heading), box=box.SIMPLE_HEAD, show_edge=False)
    for row, colour in zip(cells, colours or [""] * len(cells), strict=True):
        table.add_row(*map(Text, row), style=colour)
    Console().print(table)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None or value == "" else str(value)
