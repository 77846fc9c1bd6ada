"""baryon drops"""

from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.completion import port_names
from controller.cli.display import show_table
from controller.cli.output import AsJson, print_json, say
from controller.cli.switches import read_switches, warn_of_unreachable


def drops(
    port: Annotated[str | None, typer.Argument(metavar="[PORT]", autocompletion=port_names)] = None,
    as_json: AsJson = False,
) -> None:
    """Count the packets that the switches have dropped, by reason and port.

    Example: baryon drops web
    """
    outcome = read_switches(Controller(), "GET", "/drops", port=port)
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
    warn_of_unreachable(outcome)
