"""baryon status"""

from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.display import Reply, show, show_table
from controller.cli.output import AsJson, Exit, print_json, say

# What keeps it to one screen.
_MOST_ROWS = 20
_MOST_LINES = 10
_TITLES = {"outages": "Outages", "errors": "In ERROR", "mistakes": "Mistakes"}


def status(
    check: Annotated[
        bool, typer.Option("--check", help="Show only what is wrong, and exit with 1 if anything is.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show controllers, nodes, shims and workers, what is down or in ERROR, and the usual mistakes.

    Example: baryon status --check
    """
    try:
        state = Controller().call("GET", "/overview")
    except typer.Exit as end:
        raise typer.Exit(
            Exit.FAILED if check and end.exit_code == Exit.UNREACHABLE else end.exit_code
        ) from None
    if as_json:
        print_json(state)
    else:
        if not check:
            _show_parts(state)
        for key, title in _TITLES.items():
            _show_lines(title, state[key], "red" if state[key] else "green")
        if state["notices"]:
            _show_lines("Notices", state["notices"], "yellow")
    if check and any(state[key] for key in _TITLES):
        raise typer.Exit(Exit.FAILED)


def _show_parts(state: Reply) -> None:
    show((f"The {state['role']} is at revision {state['revision']}.", "bold"))
    for kind in ("controllers", "nodes", "shims", "workers"):
        if state.get(kind):
            say("")
            _show_units(kind, state[kind])
    say("")


def _show_lines(title: str, lines: list[str], colour: str) -> None:
    show((f"{title}: {len(lines) or 'none'}", colour))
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
