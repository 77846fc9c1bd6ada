"""baryon rebalance"""

from controller.cli.client import Controller
from controller.cli.output import AsJson, print_json, print_table, say, warn


def rebalance(as_json: AsJson = False) -> None:
    """Even out routers, DHCP servers and load balancers over the nodes that can take them.

    Open connections through what moves are cut. Example: baryon rebalance
    """
    outcome = Controller().call("POST", "/rebalance", takes=60)
    if as_json:
        print_json(outcome)
    elif moves := outcome["moves"]:
        rows = [(move["kind"], move["id"], move["source"], move["target"]) for move in moves]
        print_table(("MOVED", "ID", "FROM", "TO"), rows)
    else:
        say("Nothing to move: the load is as even as it can be.")
    if not outcome["converged"]:
        warn("Not every node has confirmed yet. Follow that with: baryon wait")
