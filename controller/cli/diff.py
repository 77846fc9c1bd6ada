"""baryon diff"""

from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.completion import node_names
from controller.cli.display import Reply, show, show_table
from controller.cli.output import AsJson, Exit, print_json
from controller.cli.switches import read_switches, warn_of_unreachable


def diff(
    node: Annotated[str | None, typer.Argument(metavar="[NODE]", autocompletion=node_names)] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Fix the differences now.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare wanted with installed flows, groups and meters. Exit 1 if they differ.

    Example: baryon diff hv1 --repair
    """
    method, path = ("POST", "/repair") if repair else ("GET", "/diff")
    outcome = read_switches(Controller(), method, path, node=node)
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
                f"Differences: {len(left)}. Fix them with: baryon diff {node + ' ' if node else ''}--repair",
                "red",
            )
        )
    warn_of_unreachable(outcome)
    if outcome["in_step"]:
        show(("The switches hold what is wanted.", "green"))
