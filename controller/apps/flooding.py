"""Broadcast, multicast and unknown unicast on br-int."""

from collections.abc import Iterator

from controller.apps.indexes import LIVE_PORTS
from controller.model.derived import Cloud, LocalVlan
from controller.model.network import Network
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Drop, Jump, Output, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import UNKNOWN

# Keeps a flow far below OpenFlow's 64 KiB.
LIST_LENGTH = 500
FIRST_LIST = 0


@app(Cloud)
def flood(view: View, cloud: Cloud) -> Iterator[Parcel]:
    to_ports = Jump(t.FLOOD_PORTS)
    yield EVERY_NODE.gets(
        Flow(t.FLOOD, Match(from_uplink=True), to_ports),
        Flow(t.FLOOD, Match(from_uplink=False), to_ports, assign(target=UNKNOWN), Jump(t.UPLINK)),
        Flow(t.FLOOD_PORTS, Match(from_uplink=True), Drop(Reason.NOT_HERE), priority=Priority.FALLBACK),
    )


@app(LocalVlan, about=lambda local: local.network_id)
def flood_ports(view: View, local: LocalVlan) -> Iterator[Parcel]:
    """Each list leads to the next."""
    network = view.need(Network, local.network_id)
    ofports = sorted(port.ofport for port in view.all(LIVE_PORTS, (local.node_id, network.id)))
    for number, start in enumerate(range(0, len(ofports), LIST_LENGTH), FIRST_LIST):
        actions: list[Action] = [Output(ofport) for ofport in ofports[start : start + LIST_LENGTH]]
        if start + LIST_LENGTH < len(ofports):
            actions += [*assign(flood_list=number + 1), Jump(t.FLOOD_PORTS)]
        match = Match(network=network.key, flood_list=number)
        yield node(local.node_id).gets(Flow(t.FLOOD_PORTS, match, actions))
