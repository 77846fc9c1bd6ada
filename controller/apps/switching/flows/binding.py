"""Where a guest's port lives, and whether it is open there."""

from controller.apps.routing.flows.placement import router_port_node
from controller.apps.switching.flows.segments import nodes_in_the_way, provider_patch
from controller.model.derived import LivePort, LocalVlan, Zone
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Interface, MigrationSignal, Switch
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.audience import Pool, lease_id
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import FAULTS, INTERFACES_BY_PORT, NODE_BY_NAME
from controller.pipeline.program import View, rule


def is_bound_to_no_node(view: View, port: Port) -> bool:
    return bool(port.host_id) and not view.find(NODE_BY_NAME, port.host_id.lower())


def guest_node(view: View, port: Port) -> str | None:
    """The node that `binding:host_id` names, or else the first to plug the port, once it is plugged.

    A migration's destination takes the port when the guest speaks there.
    """
    plugged = [interface.node_id for interface in view.all(INTERFACES_BY_PORT, port.id)]
    current = view.get(Attachment, port.id)
    holder = current.node_id if current and view.get(Node, current.node_id) else None
    # A node that has not reported since this controller started is taken to hold what it held.
    if holder and holder not in plugged and view.get(Switch, holder):
        holder = None
    if destinations := port.destinations:
        arrival = view.get(MigrationSignal, port.id)
        for node_id in (holder, arrival.node_id if arrival else None):
            if node_id and view.need(Node, node_id).name.lower() in destinations:
                return node_id
    if port.host_id:
        hosts = view.find(NODE_BY_NAME, port.host_id.lower())
        return next((host for host in hosts if host == holder or host in plugged), None)
    if holder and not is_dead(view, holder):
        return holder
    return next((node_id for node_id in plugged if not is_dead(view, node_id)), holder)


def why_closed(view: View, port: Port, node_id: str) -> str | None:
    """Why the port passes no traffic on the node where it is plugged."""
    network, name = view.need(Network, port.network_id), view.need(Node, node_id).name
    if not port.admin_state_up:
        return "it is disabled"
    if not network.admin_state_up:
        return "its network is disabled"
    if faults := view.all(FAULTS, port.id):
        return faults[0].message
    if faults := [fault for fault in view.all(FAULTS, network.id) if fault.node_id == node_id]:
        return faults[0].message
    if network.network_type in PROVIDER_TYPES and not provider_patch(view, node_id, network):
        return f"{name} has no bridge for the physical network {network.physical_network!r}"
    return None


@rule(Attachment, Port, Attachment)
def attach(view: View, port_id: str) -> Attachment | None:
    port = view.need(Port, port_id)
    role = role_of(port.device_owner)
    node_id = router_port_node(view, port, role) if role else guest_node(view, port)
    if node_id is None or nodes_in_the_way(view, view.need(Network, port.network_id), node_id):
        return None
    return Attachment(
        id=port_id,
        node_id=node_id,
        network_id=port.network_id,
        device_owner=port.device_owner,
        moves_heard=view.need(Router, port.device_id).moves_asked if role is Role.GATEWAY else 0,
    )


def newest_interface(view: View, port_id: str, node_id: str) -> Interface | None:
    """A guest that was plugged again may have left its old interface behind."""
    here = [each for each in view.all(INTERFACES_BY_PORT, port_id) if each.node_id == node_id]
    return max(here, key=lambda interface: interface.ofport, default=None)


@rule(LivePort, Attachment)
def open_port(view: View, port_id: str) -> LivePort | None:
    port, node_id = view.need(Port, port_id), view.need(Attachment, port_id).node_id
    interface = newest_interface(view, port_id, node_id)
    if interface is None or role_of(port.device_owner) or why_closed(view, port, node_id):
        return None
    view.need(LocalVlan, lease_id(node_id, Pool.VLAN, port.network_id))
    return LivePort(
        id=port_id,
        node_id=node_id,
        network_id=port.network_id,
        key=port.key,
        ofport=interface.ofport,
        zone=view.need(Zone, lease_id(node_id, Pool.ZONE, port_id)).number,
    )
