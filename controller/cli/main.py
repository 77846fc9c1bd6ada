"""The command line. Commands import what is heavy when they run, so that --help answers at once."""

import atexit
import gc

import typer

from controller.cli import db, lab, node, pki, token
from controller.cli.demo import demo
from controller.cli.diff import diff
from controller.cli.drops import drops
from controller.cli.flows import flows
from controller.cli.handover import handover
from controller.cli.importing import import_cloud
from controller.cli.rebalance import rebalance
from controller.cli.recompute import recompute
from controller.cli.serve import serve
from controller.cli.status import status
from controller.cli.topology import topology
from controller.cli.trace import trace
from controller.cli.wait import wait

app = typer.Typer(
    help="Baryon gives tenants virtual networks on stock Open vSwitch, through Neutron's API.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve)
app.command()(wait)
for command in (status, trace, flows, diff, recompute, drops, topology):
    app.command()(command)
app.command()(handover)
app.command()(rebalance)
app.command("import")(import_cloud)
app.command()(demo)
app.add_typer(node.app, name="node")
app.add_typer(db.app, name="db")
app.add_typer(token.app, name="token")
app.add_typer(pki.app, name="pki")
app.add_typer(lab.app, name="lab")


def main() -> None:
    atexit.register(gc.freeze)  # or leaving waits for a sweep of every object that the libraries made
    app(prog_name="baryon")


if __name__ == "__main__":
    main()
