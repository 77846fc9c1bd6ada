"""baryon audit"""

import json
from typing import Annotated, Any

import typer

from controller.cli.client import Controller
from controller.cli.display import Reply, show
from controller.cli.output import AsJson, print_json, say, warn

_PAGE = 1000
_LONGEST_VALUE = 160
# They say little of a new or a deleted resource.
_UNSAID = ("id", "name", "project_id", "created_at", "updated_at", "revision_number", "status")


def _option(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, show_default=False)


def audit(
    project: Annotated[str, _option("ID", "Only writes by this project, or to its resources.")] = "",
    resource: Annotated[str, _option("R", "A name or id, with what refers to it. Or a kind, as port.")] = "",
    user: Annotated[str, _option("NAME", "A user's name or id, or a token's description or id.")] = "",
    request: Annotated[str, _option("ID", "All that one request changed.")] = "",
    since: Annotated[str, _option("TIME", "An age, as 30m, 2h or 7d, or a time in UTC.")] = "",
    until: Annotated[str, _option("TIME", "The same.")] = "",
    refused: Annotated[bool | None, typer.Option("--refused/--done", help="Only those.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to show.")] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who wrote what, and who was refused, newest first.

    Example: baryon audit --resource web --since 2h
    """
    filters = {"project": project, "resource": resource, "user": user, "request": request}
    filters |= {"since": since, "until": until, "refused": "" if refused is None else str(refused)}
    query, controller = {name: value for name, value in filters.items() if value}, Controller()
    records: list[Reply] = []
    marker = ""
    while marker is not None and len(records) < limit:
        paging = {"limit": min(limit - len(records), _PAGE), "marker": marker}
        page = controller.call("GET", "/audit", query=query | paging)
        records, marker = records + page["records"], page["next"]
    if as_json:
        print_json(records)
    elif not records:
        say("No write matches.")
    telling = {each["request_id"] for each in records if not _is_only_a_revision(each)}
    for record in [] if as_json else records:
        if not (_is_only_a_revision(record) and record["request_id"] in telling):
            _show(record)
    if marker:
        warn(f"These are the newest {limit}. For older ones, raise --limit or add --until.")


def _is_only_a_revision(record: Reply) -> bool:
    """As a group gets with each of its rules."""
    return bool(record["before"] and record["after"] and not record["changed"])


def _show(record: Reply) -> None:
    named = (record["resource_type"], record["resource_name"], record["resource_id"])
    what = " ".join(filter(None, (record["action"], *named))) if named[0] else record["operation"]
    show((record["time"], "dim"), "  ", (f"refused: {what}", "red") if record["refused"] else (what, "bold"))
    say(f"    by {_who(record)}")
    say("    in " + " ".join(filter(None, (record["request_id"], record["operation"] if named[0] else ""))))
    if record["action"] == "update" and record["after"]:
        for name in record["changed"]:
            say(f"    {name}: {_change(record['before'].get(name), record['after'].get(name))}")
    elif fields := record["after"] or record["before"]:
        say(f"    {_fields({name: value for name, value in fields.items() if name not in _UNSAID})}")
    for body in filter(None, record["sent"]):
        say(f"    sent {_fields(body)}")
    if error := record["error"]:
        say(f"    {error['status']} {error['type']}: {error['message']}")
    if record["left_out"]:
        say(f"    and {record['left_out']} more from that source, which came too fast to be kept")


def _who(record: Reply) -> str:
    roles, project = "/".join(record["roles"]), record["caller_project_id"]
    user = " ".join(filter(None, (record["user_name"], record["user_id"])))
    if not record["address"]:
        return f"another project's {roles}"
    parts = [user, f"{roles} of {project}" if project else "" if user else "an unknown caller"]
    address = record["address"] + (f" for {record['forwarded_for']}" if record["forwarded_for"] else "")
    return ", ".join(filter(None, (*parts, f"from {address}", record["user_agent"][:40])))


def _change(old: object, new: object) -> str:
    if isinstance(old, list) and isinstance(new, list):
        went, came = [each for each in old if each not in new], [each for each in new if each not in old]
        if went or came:
            return " ".join(f"{sign}{_value(each)}" for sign, each in (("-", went), ("+", came)) if each)
    return f"{_value(old)} -> {_value(new)}"


def _fields(fields: Reply) -> str:
    return " ".join(f"{name}={_value(v)}" for name, v in fields.items() if v not in (None, "", [], {}))


def _value(value: object) -> str:
    words = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    return words if len(words) <= _LONGEST_VALUE else f"{words[:_LONGEST_VALUE]}..."
