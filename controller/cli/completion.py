"""Names for the shell to offer. A controller that does not answer offers none."""

import io
from contextlib import redirect_stderr, suppress
from typing import Any

import typer

from controller.cli.client import Controller


def _ask(path: str, key: str) -> list[Any]:
    with suppress(typer.Exit), redirect_stderr(io.StringIO()):
        return list(Controller().call("GET", path)[key])
    return []


def node_names() -> list[str]:
    return [node["name"] for node in _ask("/status", "nodes")]


def port_names() -> list[str]:
    """Tenants choose these, so only what means nothing to a shell is offered."""
    names = {port["name"] for network in _ask("/topology", "networks") for port in network["ports"]}
    return sorted(
        name for name in names if name.isascii() and all(each.isalnum() or each in "-_." for each in name)
    )


def table_names() -> list[str]:
    from controller.pipeline import tables
    from controller.pipeline.table import Table

    return [each.name for each in vars(tables).values() if isinstance(each, Table)]
