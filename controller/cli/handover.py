"""baryon handover"""

from controller.cli.client import Controller
from controller.cli.output import AsJson, print_json, say


def handover(as_json: AsJson = False) -> None:
    """Make the standby of an HA pair lead, so that the other can be stopped. Example: baryon handover"""
    outcome = Controller().call("POST", "/handover")
    if as_json:
        print_json(outcome)
    else:
        say(f"The controller at {outcome['leader']} leads.")
