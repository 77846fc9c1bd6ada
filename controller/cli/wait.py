"""baryon wait"""

from http import HTTPStatus
from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.output import AsJson, Exit, fail, print_json, say, warn


def wait(
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, max=3600, help="When to give up.")] = 30,
    all_nodes: Annotated[bool, typer.Option("--all", help="Wait for nodes that are not connected.")] = False,
    as_json: AsJson = False,
) -> None:
    """Wait until the switches have confirmed every change. Exit 1 if some have not in time."""
    if not timeout >= 0:
        raise typer.BadParameter("it must be a number of seconds", param_hint="--timeout")
    outcome = Controller().call(
        "GET",
        "/converged",
        query={"timeout": timeout, "all": all_nodes},
        takes=timeout,
        also_accept=[HTTPStatus.GATEWAY_TIMEOUT],
    )
    if as_json:
        print_json(outcome)
    if not outcome["converged"]:
        fail(outcome["NeutronError"]["message"], Exit.FAILED)
    if not as_json:
        say(f"Converged at revision {outcome['revision']}.")
        if outcome["disconnected"]:
            warn(f"Not connected: {', '.join(outcome['disconnected'])}. See why with: baryon node list")
