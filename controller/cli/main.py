"""The command line. Commands import what is heavy when they run, so that --help answers at once."""

import atexit
import gc
from importlib.metadata import version
from typing import Annotated

import typer

from controller.cli import db, lab, pki, token
from controller.cli.audit import audit
from controller.cli.demo import demo
from controller.cli.diff import diff
from controller.cli.drops import drops
from controller.cli.flows import flows
from controller.cli.handover import handover
from controller.cli.importing import import_cloud
from controller.cli.output import say, warn
from controller.cli.recompute import recompute
from controller.cli.serve import serve
from controller.cli.status import status
from controller.cli.topology import topology
from controller.cli.trace import trace
from controller.cli.wait import wait
from controller.cli.what_if import what_if
from controller.installed import built_in, installed, modules_named, package_of

app = typer.Typer(
    help="Baryon gives tenants virtual networks on stock Open vSwitch, through Neutron's API.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        say(f"baryon {version('baryon')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


app.command()(serve)
app.command()(wait)
for command in (status, audit, trace, flows, diff, recompute, drops, topology):
    app.command()(command)
app.command("what-if", context_settings={"allow_interspersed_args": False})(what_if)
app.command()(handover)
app.command("import")(import_cloud)
app.command()(demo)
for package in (*built_in(), *map(package_of, installed())):
    try:
        for module in modules_named("commands", [package]):
            app.add_typer(module.COMMANDS)
    except Exception as error:  # a broken plugin must not take the operator's other commands
        warn(f"The commands of {package} cannot be loaded: {error!r}")
app.add_typer(db.app, name="db")
app.add_typer(token.app, name="token")
app.add_typer(pki.app, name="pki")
app.add_typer(lab.app, name="lab")


def main() -> None:
    atexit.register(gc.freeze)  # or leaving waits for a sweep of every object that the libraries made
    app(prog_name="baryon")


if __name__ == "__main__":
    main()
