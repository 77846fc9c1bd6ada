"""`baryon lab`: a throw-away cloud on this machine."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from controller.cli.output import AsJson, Exit, print_json
from controller.lab.errors import BadName, LabError
from controller.lab.openvswitch import Datapath
from controller.lab.plan import MAX_NODES, default_folder
from controller.lab.processes import MARK

if TYPE_CHECKING:
    from controller.lab.lab import Lab

app = typer.Typer(
    help="Run a sealed, throw-away cloud on this machine. BARYON_LAB names its folder.", no_args_is_help=True
)

UnitName = Annotated[
    str, typer.Argument(metavar="UNIT", help="controller1, hv1 (the whole node), hv1-ovs, ...")
]


def own_name() -> str:
    """How the user can reach this lab again. Only inside a lab is `baryon` sure to be on the PATH."""
    if MARK in os.environ:
        return "baryon"
    words = ["sudo"] if "SUDO_USER" in os.environ else []
    if folder := os.environ.get("BARYON_LAB"):
        words.append(f"BARYON_LAB={shlex.quote(folder)}")
    run = Path(sys.prefix).with_name("run")
    if Path(sys.prefix).name == ".venv" and run.is_file():
        return " ".join([*words, "./run" if run.parent.samefile(".") else shlex.quote(str(run)), "baryon"])
    return " ".join([*words, shlex.quote(str(Path(sys.executable).with_name("baryon")))])


@contextmanager
def lab_errors() -> Iterator[None]:
    """Report a failure in a sentence, and let a terminated command clean up as an interrupted one does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except (LabError, OSError) as error:
        typer.echo(str(error).replace("baryon lab ", f"{own_name()} lab "), err=True)
        raise typer.Exit(Exit.WRONG_CALL if isinstance(error, BadName) else Exit.FAILED) from None


@contextmanager
def _running_lab() -> Iterator["Lab"]:
    from controller.lab.lab import Lab

    with lab_errors():
        yield Lab(default_folder())


@app.command()
def up(
    nodes: Annotated[int, typer.Option(min=1, max=MAX_NODES, help="How many hypervisors.")] = 3,
    datapath: Annotated[
        Datapath,
        typer.Option(
            case_sensitive=False,
            help="netdev: real packets in userspace. system: in the kernel. dummy: a sandbox, no root.",
        ),
    ] = Datapath.NETDEV,
    controllers: Annotated[int, typer.Option(min=1, max=2, help="Two are an HA pair, on PostgreSQL.")] = 1,
) -> None:
    """Start a lab, and return when every node has converged."""
    from controller.lab.lab import Lab

    with lab_errors():
        lab = Lab.up(default_folder(), nodes, datapath, controllers=controllers)
    typer.echo(f"The lab is up in {lab.site.folder}. Try: {own_name()} lab exec mgmt -- baryon node list")


@app.command()
def down() -> None:
    """End the lab's processes and remove all that it made."""
    from controller.lab.lab import remove

    with lab_errors():
        remove(default_folder())


@app.command()
def plug(
    port_id: Annotated[str, typer.Argument(metavar="PORT", help="The port's id or name.")],
    node: Annotated[str, typer.Option("--node", metavar="NODE", help="The node to start the instance on.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The instance's name.")],
    dhcp: Annotated[bool, typer.Option("--dhcp", help="Have a real DHCP client configure it.")] = False,
) -> None:
    """Start an instance on a port, and return when the port is ACTIVE."""
    with _running_lab() as lab:
        lab.turn_to_living_controller()
        lab.plug(port_id.strip(), node, name, dhcp)


@app.command()
def unplug(guest: Annotated[str, typer.Argument(metavar="INSTANCE")]) -> None:
    """Remove an instance. Its port stays."""
    with _running_lab() as lab:
        lab.unplug(guest)


@app.command()
def page() -> None:
    """Print the address of the lab's web page."""
    with _running_lab() as lab:
        lab.turn_to_living_controller()
        typer.echo(lab.page_url())


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    host: Annotated[str, typer.Argument(metavar="HOST", help="mgmt, outside, a node or an instance.")],
    command: Annotated[list[str] | None, typer.Argument(metavar="[-- COMMAND...]")] = None,
) -> None:
    """Run a command on a host, or with no command, a shell."""
    words = command or []
    if words[:1] == ["--"]:
        words = words[1:]
    with _running_lab() as lab:
        target = lab.host(host)
        if target is lab.mgmt:
            lab.turn_to_living_controller()
        line = target.command(*(words or [os.environ.get("SHELL", "/bin/sh")]))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
        os.execve("/usr/bin/env", ["env", *line], target.environment())


@app.command()
def kill(unit: UnitName) -> None:
    """End a unit with SIGKILL."""
    with _running_lab() as lab:
        lab.kill(unit)


@app.command()
def start(unit: UnitName) -> None:
    """Start whatever of a unit is not running."""
    with _running_lab() as lab:
        lab.start(unit)


@app.command()
def freeze(unit: UnitName) -> None:
    """Stall a unit with SIGSTOP."""
    with _running_lab() as lab:
        lab.freeze(unit)


@app.command()
def thaw(unit: UnitName) -> None:
    """Let a stalled unit go on."""
    with _running_lab() as lab:
        lab.thaw(unit)


@app.command()
def status(as_json: AsJson = False) -> None:
    """Show the lab's controllers and hosts."""
    with _running_lab() as lab:
        report = lab.status()
    if as_json:
        print_json(report)
        return
    typer.echo(f"A {report['datapath']} lab in {report['folder']}")
    typer.echo(f"Its database, for --database: {report['database']}")
    for name, controller in report["controllers"].items():
        state = f"pid {controller['pid']}" if controller["pid"] else "not running"
        typer.echo(f"  {name:12} {controller['rest']}, {state}, log {controller['log']}")
    for name, host in report["hosts"].items():
        if name not in report["controllers"]:
            details = (f"{key} {host[key]}" for key in ("tunnel_ip", "node", "port_id") if key in host)
            typer.echo(f"  {name:12} {', '.join(details)}".rstrip())
