"""Holds the simulator to a real Open vSwitch."""

import asyncio
from collections.abc import Iterable
from contextlib import closing

from benchmarks.ovsdb import Ovsdb
from benchmarks.simulator.fleet import Fleet, Model, Simulator
from controller.lab.errors import LabError
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.processes import run
from controller.lab.waiting import PATIENCE
from controller.southbound.openflow import messages
from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.connection import Connection
from controller.southbound.openflow.encoder import in_our_order
from controller.southbound.ovsdb.schema import DATABASE


def model_of(ovs: OpenVSwitch) -> Model:
    """Of a switch that a controller has set up."""
    socket = ovs.folder / "db.sock"
    with closing(Ovsdb(socket, DATABASE)) as database:
        [datapath] = database.select("Datapath", "capabilities")
    return Model(run("ovsdb-client", "get-schema", f"unix:{socket}"), dict(datapath["capabilities"][1]))


def require_equal(simulator: Simulator, name: str, twin: OpenVSwitch) -> int:
    """Tell an empty real switch all that a simulated one was told. Returns how many flows both then hold."""
    flows = 0
    for bridge, (history, dump, meters) in simulator.call(Fleet.history, name).items():
        twin.add_bridge(bridge, "fail_mode=secure")
        real_dump, real_meters = asyncio.run(_replay(twin, bridge, history))
        simulated, real = _flows(dump), _flows(real_dump)
        if simulated != real or meters != real_meters:
            raise LabError(
                f"{bridge} of the simulated {name} differs from its real twin's in {len(simulated ^ real)} "
                f"flows. They have {meters} and {real_meters} meters."
            )
        flows += len(real)
    return flows


async def _replay(twin: OpenVSwitch, bridge: str, history: bytes) -> tuple[list[bytes], int]:
    with closing(await Connection.to_socket(twin.folder / f"{bridge}.mgmt", PATIENCE)) as connection:
        link = BridgeLink(connection, "", bridge)
        link.show_first_fragments()
        await connection.barrier(after=history)
        return await link.dump(only_ours=False), len(await link.meters())


def _flows(dump: Iterable[bytes]) -> set[tuple[bytes, int, bytes]]:
    return {(in_our_order(each.key), each.cookie, each.instructions) for each in messages.dumped_flows(dump)}
