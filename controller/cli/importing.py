"""baryon import"""

import time
from typing import Annotated, Any

import typer

from controller.cli.client import Controller
from controller.cli.output import AsJson, Exit, fail, print_json, print_table, say, warn
from controller.logs import printable

_OUTCOMES = ("created", "updated", "unchanged", "removed", "left_out")
_LONGEST_SILENCE = 300.0
_SECONDS_A_LINE = 1.0


class _Progress:
    """A line for each kind that is done, and one a second for a kind that takes longer."""

    def __init__(self, verb: str) -> None:
        self._verb, self._due = verb, time.monotonic() + _SECONDS_A_LINE

    def __call__(self, kind: str, done: int, total: int | None) -> None:
        if done and (done == total or time.monotonic() > self._due):
            self._due = time.monotonic() + _SECONDS_A_LINE
            warn(f"{self._verb} {kind}: {done}" + (f" of {total}" if total else ""))


def import_cloud(
    source: Annotated[str, typer.Option("--from", metavar="CLOUD", help="An admin's entry in clouds.yaml.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report the same, and change nothing.")] = False,
    recreate: Annotated[
        bool, typer.Option("--recreate", help="Bring again what was deleted here since an earlier run.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Recreate a Neutron's resources here, with their ids, addresses, MACs and segments.

    It lists what cannot be carried over, reserves its addresses and segments, and then exits 4.
    A further run follows what the source has changed since.
    Example: baryon import --from old --dry-run
    """
    from controller.cli.source_cloud import SourceCloud

    cloud, controller = SourceCloud(source), Controller()
    wanted = controller.call("GET", "/import")
    # Of one that Baryon has never heard of, no resources are read. This is all that shows it.
    missing = {"missing_extensions": sorted(cloud.extensions() - set(wanted["extensions"]))}
    cloud.check_is_not(wanted["cloud_id"])
    warn(f"Reading {source}")
    inventory = cloud.read(wanted["collections"], _Progress("Reading"))
    progress = _Progress("Checking" if dry_run else "Importing")
    outcome: dict[str, Any] = {"error": "the controller did not finish the import. Run it again."}
    for line in controller.stream(
        "/import", inventory, {"dry_run": dry_run, "recreate": recreate}, _LONGEST_SILENCE
    ):
        if "progress" in line:
            progress(**line["progress"])
        else:
            outcome = line
    if "error" in outcome:
        fail(printable(outcome["error"]), Exit.FAILED)
    (print_json if as_json else _tell)({"dry_run": dry_run} | outcome["report"] | missing)
    if _is_lacking(outcome["report"]):
        raise typer.Exit(Exit.INCOMPLETE)


def _is_lacking(report: dict[str, Any]) -> bool:
    return any(each["verdict"] in ("left out", "partly", "closed") for each in report["remarks"])


def _tell(report: dict[str, Any]) -> None:
    rows = [(kind, *(str(count[each]) for each in _OUTCOMES)) for kind, count in report["counts"].items()]
    print_table(("KIND", *(each.upper() for each in _OUTCOMES)), rows)
    for remark in report["remarks"]:
        subject = f"{remark['name']} ({remark['id']})" if remark["name"] else remark["id"]
        say(f"{remark['verdict']}: {remark['kind']} {subject}: {remark['reason']}")
    if missing := report["missing_extensions"]:
        say(f"Extensions that only the source has: {', '.join(missing)}.")
    changed = any(
        count[each] for count in report["counts"].values() for each in ("created", "updated", "removed")
    )
    if report["dry_run"]:
        say("This was a dry run: nothing was changed.")
    else:
        caveat = " Not all came whole: see above." if _is_lacking(report) else ""
        say(("Imported." if changed else "Nothing to change.") + caveat)
