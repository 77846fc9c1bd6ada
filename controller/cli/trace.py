"""baryon trace"""

from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.completion import port_names
from controller.cli.display import Reply, show
from controller.cli.flows import origin_of
from controller.cli.output import AsJson, Exit, print_json


def trace(
    source: Annotated[str, typer.Argument(metavar="FROM", autocompletion=port_names)],
    target: Annotated[str, typer.Argument(metavar="TO", autocompletion=port_names)],
    traffic: Annotated[str, typer.Argument(metavar="[PROTOCOL[/PORT]]", show_default=False)] = "icmp",
    size: Annotated[
        int, typer.Option(metavar="BYTES", help="The packet's length, as an MTU counts it.")
    ] = 68,
    from_address: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The source address that the port FROM uses.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show each flow that matched.")] = False,
    planned: Annotated[
        bool, typer.Option("--planned", help="Follow the flows that Baryon wants, not the installed ones.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Follow a packet and its reply through the installed flows. Exit 1 unless both arrive.

    FROM and TO are ports or addresses, outside ones included. TO may be multicast or broadcast.
    PROTOCOL is icmp, tcp/PORT, udp/PORT, sctp/PORT, a name such as vrrp, or a number.

    Example: baryon trace web db tcp/5432
    """
    query = {"from": source, "to": target, "traffic": traffic, "size": size, "verbose": verbose}
    query |= {"from_address": from_address} if from_address else {}
    outcome = Controller().call("GET", "/trace", query=query | {"planned": planned})
    if as_json:
        print_json(outcome)
    else:
        _show_trace(outcome)
    raise typer.Exit(0 if outcome["delivered"] else Exit.FAILED)


def _show_trace(outcome: Reply) -> None:
    width = max(len(step["node"]) for step in outcome["request"] + outcome["reply"])
    for title, steps in ((outcome["question"], outcome["request"]), ("its reply", outcome["reply"])):
        if steps:
            show((title, "bold"))
        for step in steps:
            for flow in step["flows"]:
                origin, colour = origin_of(flow)
                text = f"{flow['bridge']} {flow['table']}, if {flow['match']}: {flow['actions']}  [{origin}]"
                show(" " * (width + 6), (text, colour or "dim"))
            show("  ", (f"{step['node']:{width}}  " if width else "", "cyan"), step["text"])
    is_mixed = outcome["partial"] or not outcome["certain"]
    show((outcome["verdict"], "yellow" if is_mixed else "green" if outcome["delivered"] else "red"))
