"""baryon flow-log"""

import json
import time
from typing import Annotated, Any

import typer

from controller.cli.client import Controller
from controller.cli.output import say, traffic_text, warn

COMMANDS = typer.Typer()

_POLL_SECONDS = 0.5
_PAGE = 1000


@COMMANDS.command("flow-log")
def flow_log(
    port: Annotated[str | None, typer.Argument(metavar="[PORT]", help="A port's name or id.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new entries.")] = False,
    event: Annotated[str | None, typer.Option(metavar="accept|drop", help="Only these.")] = None,
    project: Annotated[str | None, typer.Option(metavar="ID", help="Only this project's.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=_PAGE, help="Begin with the last N.")] = 100,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each entry.")] = False,
) -> None:
    """Show the connections that were accepted and dropped, oldest first, as `openstack network log` asked.

    Example: baryon flow-log web --follow
    """
    controller, filters = Controller(), {"port": port, "event": event, "project": project}
    query: dict[str, Any] = {name: value.strip() for name, value in filters.items() if value is not None}
    entries = controller.call("GET", "/flow-log", query=query | {"limit": limit})["entries"]
    if (
        not entries
        and not controller.call("GET", "/v2.0/log/logs", query={"enabled": True, "limit": 1})["logs"]
    ):
        warn("No log is on. Make one with: openstack network log create --resource-type security_group NAME")
    elif not (entries or follow):
        warn("Nothing has been logged.")
    newest = 0
    while True:
        for entry in reversed(entries):
            say(json.dumps(entry) if as_json else _line(entry))
            newest = entry["id"]
        if not follow:
            return
        if len(entries) < _PAGE:
            time.sleep(_POLL_SECONDS)
        entries = controller.call("GET", "/flow-log", query=query | {"after": newest, "limit": _PAGE})[
            "entries"
        ]


def _label(named: dict[str, str]) -> str:
    return named["name"] or named["id"][:8]


def _line(entry: dict[str, Any]) -> str:
    if entry["port"] is None:
        what = f"{entry['packets']} packets of project {entry['project_id']}, past its share of the log"
        return f"{entry['time']}  LEFT OUT  {what}"
    way = "in" if entry["direction"] == "ingress" else "out"
    peer = f" {'from' if way == 'in' else 'to'} {_label(entry['peer'])}" if entry["peer"] else ""
    count = f" x{entry['packets']}" if entry["packets"] > 1 else ""
    asked = ", ".join(map(_label, entry["groups"])) if "rule" in (entry["reason"] or "") else ""
    because = entry["because"] + (f" ({asked})" if asked else "")
    where = f"{_label(entry['port'])} {way}{peer}"
    return f"{entry['time']}  {entry['event']:6}  {where}  {traffic_text(entry)}{count}  {because}"
