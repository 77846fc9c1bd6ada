"""baryon flows, diff and drops: what the switches hold, and what they have counted."""

import json
import time
from contextlib import suppress
from itertools import groupby
from typing import Annotated, Any

import typer

from controller.cli.client import Controller
from controller.cli.completion import node_names, port_names, table_names
from controller.cli.display import Reply, show, show_table
from controller.cli.output import AsJson, Exit, print_json, say, warn

_WATCH_SECONDS = 1.0
# A large cloud's nodes are read a few at a time.
_READING_SECONDS = 300
_MARKS = {
    "learned": ("learned by the switch", "cyan"),
    "foreign": ("NOT BARYON'S", "red"),
    "changed": ("CHANGED BY HAND", "red"),
    "stale": ("NO LONGER WANTED", "red"),
}


def _given(**query: Any) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}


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
    controller, query = (
        Controller(),
        _given(node=node, bridge=bridge, table=table, resource=resource, used=watch),
    )
    found = controller.call("GET", "/flows", query=query, takes=_READING_SECONDS)["flows"]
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
            found = controller.call("GET", "/flows", query=query, takes=_READING_SECONDS)["flows"]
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


def diff(
    node: Annotated[str | None, typer.Argument(metavar="[NODE]", autocompletion=node_names)] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Mend the differences now.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare wanted with installed flows, groups and meters. Exit 1 if they differ.

    Example: baryon diff hv1 --repair
    """
    method, path = ("POST", "/repair") if repair else ("GET", "/diff")
    outcome = Controller().call(method, path, query=_given(node=node), takes=_READING_SECONDS)
    if as_json:
        print_json(outcome)
    else:
        _show_differences(outcome, node)
    raise typer.Exit(0 if outcome["in_step"] else Exit.FAILED)


def _show_differences(outcome: Reply, node: str | None) -> None:
    repaired, left = outcome["repaired"], outcome["differences"]
    if repaired or left:
        rows = [
            [
                each["node"],
                each["bridge"],
                each["standing"],
                each["what"],
                flow.get("actions"),
                flow.get("resource"),
            ]
            for each in repaired + left
            for flow in [each["flow"] or {}]
        ]
        show_table(
            ["NODE", "BRIDGE", "STATE", "WHAT", "ACTIONS", "FOR"],
            rows,
            ["green"] * len(repaired) + ["red"] * len(left),
        )
    if repaired:
        show((f"Repaired: {len(repaired)}.", "green"))
    if left:
        show(
            (
                f"Differences: {len(left)}. Mend them with: baryon diff {node + ' ' if node else ''}--repair",
                "red",
            )
        )
    _warn_of_unreachable(outcome)
    if outcome["in_step"]:
        show(("The switches hold what is wanted.", "green"))


def _warn_of_unreachable(outcome: Reply) -> None:
    if outcome["unreachable"]:
        warn(f"Not connected, so not read: {', '.join(outcome['unreachable'])}. See why with: baryon status")


def drops(
    port: Annotated[str | None, typer.Argument(metavar="[PORT]", autocompletion=port_names)] = None,
    as_json: AsJson = False,
) -> None:
    """Count the packets that the switches have dropped, by reason and port.

    Example: baryon drops web
    """
    outcome = Controller().call("GET", "/drops", query=_given(port=port), takes=_READING_SECONDS)
    if as_json:
        print_json(outcome)
        return
    if outcome["drops"]:
        keys = ("packets", "reason", "node", "port", "explanation")
        show_table(
            ["PACKETS", "REASON", "NODE", "PORT", "BECAUSE"],
            [[each[key] for key in keys] for each in outcome["drops"]],
        )
    else:
        say("Nothing has been dropped.")
    _warn_of_unreachable(outcome)
