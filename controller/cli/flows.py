"""baryon flows"""

import json
import time
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.completion import node_names, port_names, table_names
from controller.cli.display import Reply, show, show_table
from controller.cli.output import AsJson, print_json, say, warn
from controller.cli.switches import read_switches

_WATCH_SECONDS = 1.0
_MARKS = {
    "learned": ("learned by the switch", "cyan"),
    "foreign": ("NOT BARYON'S", "red"),
    "changed": ("CHANGED BY HAND", "red"),
    "stale": ("NO LONGER WANTED", "red"),
}


def flows(
    node: Annotated[str, typer.Argument(metavar="NODE", autocompletion=node_names)],
    bridge: Annotated[str | None, typer.Option(metavar="B", help="Only this bridge.")] = None,
    table: Annotated[
        str | None,
        typer.Option(metavar="T", help="Only this table, by name or number.", autocompletion=table_names),
    ] = None,
    resource: Annotated[
        str | None,
        typer.Option("--for", metavar="RESOURCE", help="Only its flows.", autocompletion=port_names),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Show the flows whose counters move, until Ctrl-C.")
    ] = False,
    raw: Annotated[
        bool, typer.Option("--raw", help="Print lines for ovs-ofctl -O OpenFlow15 add-flows.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the flows that a node's switch holds, in the names of what they stand for.

    Example: baryon flows hv1 --for web
    """
    query = {"node": node, "bridge": bridge, "table": table, "resource": resource, "used": watch}
    read = partial(read_switches, Controller(), "GET", "/flows", **query)
    found = read()["flows"]
    if not watch:
        if as_json:
            print_json({"flows": found})
        else:
            _show_flows(found, raw)
        return
    warn("Watching for counters that move. End with Ctrl-C.")
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(_WATCH_SECONDS)
            before = {(flow["bridge"], flow["raw"]): flow for flow in found}
            found = read()["flows"]
            gains = [_gain(flow, before.get((flow["bridge"], flow["raw"]))) for flow in found]
            if moved := [flow for flow in gains if flow["packets"] > 0]:
                if as_json:
                    typer.echo(json.dumps({"flows": moved}))
                else:
                    show((f"# {time.strftime('%X')}", "dim"))
                    _show_flows(moved, raw)


def _gain(flow: Reply, before: Reply | None) -> Reply:
    return {**flow, **{name: flow[name] - before[name] for name in ("packets", "bytes") if before}}


def origin_of(flow: Reply) -> tuple[str, str]:
    """Whose the flow is, and its colour."""
    mark, colour = _MARKS.get(flow["standing"], ("", ""))
    return ": ".join(filter(None, (mark, flow["app"], flow["resource"]))), colour


def _show_flows(found: list[Reply], raw: bool) -> None:
    for (bridge, number, name), group in groupby(
        found, lambda flow: (flow["bridge"], flow["table_number"], flow["table"])
    ):
        listed = list(group)
        show((f"{'# ' * raw}{bridge} table {number} {name}", "bold"))
        if raw:
            for flow in listed:
                say(flow["raw"])
            continue
        say(listed[0]["table_purpose"])
        show_table(
            ["PRIORITY", "PACKETS", "BYTES", "MATCH", "ACTIONS", "FROM"],
            [
                [
                    *(flow[key] for key in ("priority", "packets", "bytes", "match", "actions")),
                    origin_of(flow)[0],
                ]
                for flow in listed
            ],
            [origin_of(flow)[1] for flow in listed],
        )
        say("")
    if not found:
        warn("No flow matches.")
