"""baryon capture"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Annotated, Any, BinaryIO

import typer

from controller.apps.capture.files import FORMATS
from controller.cli.client import Controller
from controller.cli.output import Exit, fail, say, traffic_text, warn

COMMANDS = typer.Typer()

# The controller sends a line each second.
_SILENCE_SECONDS = 30


@COMMANDS.command()
def capture(
    port: Annotated[str, typer.Argument(metavar="PORT", help="A port's name or id.")],
    count: Annotated[
        int | None, typer.Option("--count", "-c", metavar="N", min=1, help="End after N packets.")
    ] = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="End after S seconds, at most 600.")] = 60,
    write: Annotated[
        str | None,
        typer.Option("--write", "-w", metavar="FILE|-", help="Write a pcap, or a pcapng if FILE ends so."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each packet.")] = False,
) -> None:
    """Show what a port sends and receives, and what its filters drop.

    Example: baryon capture web --write - | tcpdump -nr -
    """
    if write == "-" and (as_json or sys.stdout.isatty()):
        fail(
            "--write - needs standard output for itself. Pipe it to tcpdump, or name a file.", Exit.WRONG_CALL
        )
    query = {"port": port, "seconds": seconds} | ({"count": count} if count else {})
    tally = {"packets": 0, "dropped": 0, "left_out": 0}
    ending = {"cause": "client", "because": "it was interrupted"}
    with suppress(KeyboardInterrupt, BrokenPipeError):
        ending = _follow(
            Controller().stream("/capture", None, query, _SILENCE_SECONDS), write, as_json, tally
        )
    warn(
        f"{tally['packets']} packets captured, of which the port's filters dropped {tally['dropped']}. "
        f"{tally['left_out']} more were left out, past the capture's rate."
    )
    if ending["cause"] in ("port", "leader"):
        fail(f"the capture has ended early, because {ending['because']}.", Exit.INCOMPLETE)


def _follow(lines: Iterator[Any], write: str | None, as_json: bool, tally: dict[str, int]) -> dict[str, Any]:
    """Returns how it ended. The file is made only once the capture has started."""
    header, record = FORMATS["pcapng" if (write or "").lower().endswith(".pcapng") else "pcap"]
    with ExitStack() as opened:
        file = None
        for line in lines:
            if start := line.get("start"):
                if write:
                    _append(file := opened.enter_context(_open(write)), header)
                idle = "" if start["is_live"] else " It is not live now: see its status."
                warn(
                    f"Capturing on {start['port_name'] or start['port_id']} for {start['seconds']:g} s.{idle}"
                )
            elif packet := line.get("packet"):
                tally["packets"] += 1
                tally["dropped"] += bool(packet["reason"])
                if file:
                    _append(file, record(packet))
                if as_json or not file:
                    say(json.dumps(packet) if as_json else _line(packet))
                elif packet["reason"]:
                    warn(f"#{tally['packets']} {_line(packet)}")
            elif end := line.get("end"):
                tally["left_out"] = end["left_out"]
                return dict(end)
            else:
                tally["left_out"] = line["left_out"]
    return {"cause": "leader", "because": "the leading controller has stopped answering"}


def _open(name: str) -> BinaryIO:
    """For its owner alone, since packets hold secrets."""
    if name == "-":
        return open(sys.stdout.fileno(), "wb", buffering=0, closefd=False)
    try:
        return open(name, "wb", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600))
    except OSError as error:
        fail(f"{name} cannot be written: {error.strerror}.", Exit.WRONG_CALL)


def _append(file: BinaryIO, data: bytes) -> None:
    try:
        while data:
            data = data[file.write(data) :]
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(f"the capture cannot be written: {error.strerror}.", Exit.FAILED)


def _line(packet: dict[str, Any]) -> str:
    time = datetime.fromtimestamp(packet["time"], UTC).strftime("%H:%M:%S.%f")
    way = "in " if packet["direction"] == "ingress" else "out"
    dropped = f"  DROPPED because {packet['because']}" if packet["reason"] else ""
    return f"{time}  {way}  {traffic_text(packet)}, {packet['length']} bytes{dropped}"
