"""baryon status"""

from controller.cli.client import Controller
from controller.cli.display import Reply, show, show_table
from controller.cli.output import AsJson, print_json, say

# What keeps it to one screen.
_MOST_ROWS = 20
_MOST_LINES = 10


def status(as_json: AsJson = False) -> None:
    """Show controllers, nodes, shims and workers, what is in ERROR, and the usual mistakes.

    Example: baryon status
    """
    state = Controller().call("GET", "/overview")
    if as_json:
        print_json(state)
        return
    show((f"The {state['role']} is at revision {state['revision']}.", "bold"))
    for kind in ("controllers", "nodes", "shims", "workers"):
        if state.get(kind):
            say("")
            _show_units(kind, state[kind])
    say("")
    for title, lines in (("In ERROR", state["errors"]), ("Mistakes", state["mistakes"])):
        show((f"{title}: {len(lines) or 'none'}", "red" if lines else "green"))
        for line in lines[:_MOST_LINES]:
            say(f"  {line}")
        if len(lines) > _MOST_LINES:
            say(f"  and {len(lines) - _MOST_LINES} more, which --json lists")


def _is_ailing(unit: Reply) -> bool:
    is_down = False in map(unit.get, ("connected", "alive", "running"))
    return is_down or any(map(unit.get, ("lagging", "behind", "problems")))


def _colour(unit: Reply) -> str:
    if _is_ailing(unit):
        return "red"
    return "yellow" if unit.get("drained") or not unit.get("enabled", True) else ""


def _show_units(kind: str, units: list[Reply]) -> None:
    """A column for each plain field. Those in trouble come first, and then the drained or disabled."""
    shown = sorted(units, key=lambda unit: ("red", "yellow", "").index(_colour(unit)))[:_MOST_ROWS]
    keys = [key for key, value in units[0].items() if not isinstance(value, list | dict)]
    heading = [kind.removesuffix("s").upper(), *(key.upper() for key in keys[1:])]
    colours = [_colour(unit) for unit in shown]
    show_table(heading, [[unit[key] for key in keys] for unit in shown], colours)
    if len(units) > _MOST_ROWS:
        say(f"and {len(units) - _MOST_ROWS} more, which --json lists")
