"""`baryon demo`: Baryon's main job, from nothing, in a lab."""

import os
from contextlib import ExitStack
from typing import Annotated

import typer

from controller.cli.lab import lab_errors, own_name
from controller.lab.openvswitch import Datapath
from controller.lab.plan import default_folder


def demo(
    keep: Annotated[bool, typer.Option("--keep", help="Leave the lab running afterwards.")] = False,
    datapath: Annotated[
        Datapath | None,
        typer.Option(
            case_sensitive=False, help="By default netdev as root, and otherwise the dummy sandbox."
        ),
    ] = None,
) -> None:
    """Start three nodes, give two tenants networks, and show that they work."""
    from controller.lab import story
    from controller.lab.lab import Lab

    datapath = datapath or (Datapath.NETDEV if os.geteuid() == 0 else Datapath.DUMMY)
    with lab_errors(), ExitStack() as cleanup:
        typer.echo(f"Start a controller and three nodes on the {datapath} datapath")
        lab = Lab.up(default_folder(), datapath=datapath)
        if not keep:
            cleanup.callback(lab.down)
        for node in lab.nodes.values():
            typer.echo(f"  {node.name}: Open vSwitch with tunnel address {node.tunnel_ip}")
        for line in story.tell(lab):
            typer.echo(line)
        page = lab.page_url() if keep else None
    if not keep:
        typer.echo("\nIt all worked, and the lab is gone. To look around in it, add --keep.")
        return
    typer.echo(f"\nIt all worked. The lab is still up in {lab.site.folder}.")
    typer.echo(f"See it in a browser at {page}\nTry:")
    with_packets = () if lab.plan.sandbox else story.NEXT_COMMANDS_WITH_PACKETS
    for command in (*with_packets, *story.NEXT_COMMANDS, "lab down"):
        typer.echo(f"  {own_name()} {command}")
