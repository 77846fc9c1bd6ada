"""A migration's destination gets ready for the guest, and tells the controller when it speaks."""

from collections.abc import Iterator

from controller.apps.nova.model import MigrationTarget
from controller.model.derived import Subinterface, Zone
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment, Lease
from controller.model.port import Port
from controller.model.reports import Interface, Switch
from controller.pipeline import tables as t
from controller.pipeline.actions import assign
from controller.pipeline.audience import Claim, Parcel, Pool, hosts_of, lease_id, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import NODE_BY_NAME, NODE_ERRORS
from controller.pipeline.packet_ins import PORT_RATE, PacketInReason, metered, packet_in
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.segments import nodes_in_the_way, provider_patch
from controller.pipeline.values import UNTAGGED

MIGRATION_TARGETS = Index(
    MigrationTarget, lambda target: [(target.node_id, target.key)], lambda target: target.port_id
)


class Migration(PacketInReason):
    GUEST_ARRIVED = 9


@app(Port)
def prepare_destination(view: View, port: Port) -> Iterator[Parcel]:
    """The network's flows and a flushed zone are there beforehand, so the move itself is one small change."""
    return _prepare(view, port, port.destinations)


@app(Subinterface)
def prepare_subinterface(view: View, sub: Subinterface) -> Iterator[Parcel]:
    if sub.vlan:
        yield from _prepare(view, view.need(Port, sub.id), view.need(Port, sub.parent_id).destinations)


def _prepare(view: View, port: Port, destinations: frozenset[str]) -> Iterator[Parcel]:
    for name in destinations:
        for node_id in view.find(NODE_BY_NAME, name):
            if not nodes_in_the_way(view, view.need(Network, port.network_id), node_id):
                yield node(node_id).gets(hosts_of(port.network_id), Claim(Pool.ZONE, port.id))


def is_prepared(view: View, port: Port, node_id: str) -> bool:
    """Whether the flows that are wanted on the node include all that `prepare_destination` brings."""
    leases = lease_id(node_id, Pool.ZONE, port.id), lease_id(node_id, Pool.VLAN, port.network_id)
    return bool(view.get(Switch, node_id)) and all(view.get(Lease, each) for each in leases)


def cannot_receive(view: View, port: Port, node_id: str) -> bool:
    network = view.need(Network, port.network_id)
    faults = view.all(NODE_ERRORS, port.id) + view.all(NODE_ERRORS, network.id)
    if is_dead(view, node_id) or any(fault.node_id == node_id for fault in faults):
        return True
    on_a_wire = network.network_type in PROVIDER_TYPES and view.get(Switch, node_id) is not None
    return on_a_wire and not provider_patch(view, node_id, network)


@rule(MigrationTarget, Interface)
def migration_target(view: View, interface_id: str) -> MigrationTarget | None:
    interface = view.need(Interface, interface_id)
    port, node_id = view.need(Port, interface.port_id), interface.node_id
    if not port.destinations or view.need(Node, node_id).name.lower() not in port.destinations:
        return None
    if (attachment := view.get(Attachment, port.id)) and attachment.node_id == node_id:
        return None
    return MigrationTarget(
        id=interface_id, node_id=node_id, port_id=port.id, key=port.key, ofport=interface.ofport
    )


@app(MigrationTarget, about=lambda target: target.port_id)
def await_guest(view: View, target: MigrationTarget) -> Iterator[Parcel]:
    port = view.need(Port, target.port_id)
    zone = view.need(Zone, lease_id(target.node_id, Pool.ZONE, port.id))
    match = Match(in_port=target.ofport, vlan=UNTAGGED, eth_src=port.mac_address)
    listen = Flow(t.CLASSIFY, match, assign(source=port.key), packet_in(Migration.GUEST_ARRIVED))
    yield node(target.node_id).gets(listen, *metered(port.key, zone.number, PORT_RATE))
