"""baryon recompute"""

import typer

from controller.cli.client import Controller
from controller.cli.output import AsJson, Exit, print_json, say


def recompute(as_json: AsJson = False) -> None:
    """Run every app and rule again, and put right what differs. Exit 1 if anything did, which is a bug.

    Other changes wait meanwhile, for about as long as a start takes. Example: baryon recompute
    """
    outcome = Controller().call("POST", "/recompute", takes=600)
    if as_json:
        print_json(outcome)
    else:
        for unit in outcome["differences"]:
            say(f"{unit} was out of date.")
        say(f"Differences put right: {len(outcome['differences']) or 'none'}.")
    raise typer.Exit(Exit.FAILED if outcome["differences"] else 0)
