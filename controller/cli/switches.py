"""Asking the controller what the switches hold."""

from controller.cli.client import Controller
from controller.cli.display import Reply
from controller.cli.output import warn

# A large cloud's nodes are read a few at a time.
_READING_SECONDS = 300


def read_switches(controller: Controller, method: str, path: str, **query: object) -> Reply:
    given = {name: value for name, value in query.items() if value is not None}
    reply: Reply = controller.call(method, path, query=given, takes=_READING_SECONDS)
    return reply


def warn_of_unreachable(outcome: Reply) -> None:
    if outcome["unreachable"]:
        warn(f"Not connected, so not read: {', '.join(outcome['unreachable'])}. See why with: baryon status")
