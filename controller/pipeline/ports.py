"""What several features need to know of a port."""

from controller.model.derived import Subinterface
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node
from controller.model.port import Port
from controller.model.reports import Interface
from controller.pipeline.addresses import without_host_prefix
from controller.pipeline.indexes import INTERFACE_AT, INTERFACES_BY_PORT, NODE_BY_NAME, NODE_ERRORS
from controller.pipeline.program import Index, View
from controller.pipeline.segments import provider_patch
from controller.pipeline.values import UNTAGGED, tagged

_PAIRED = Index(
    Port,
    lambda port: [
        (port.network_id, without_host_prefix(pair.ip_address)) for pair in port.allowed_address_pairs
    ],
    lambda port: port.network_id,
)
_SUBINTERFACE_AT = Index(Subinterface, lambda each: [(each.parent_id, each.vlan)])


def is_movable(view: View, network_id: str, address: str) -> bool:
    """Whether a pair names exactly this address, so that only the guests know who holds it.

    A wider prefix does not count: one appliance with 0.0.0.0/0 would make the whole network movable.
    """
    return bool(view.find(_PAIRED, (network_id, address)))


def is_bound_to_no_node(view: View, port: Port) -> bool:
    return bool(port.host_id) and not view.find(NODE_BY_NAME, port.host_id.lower())


def why_closed(view: View, port: Port, node_id: str) -> str | None:
    """Why the port passes no traffic on the node where it is plugged."""
    network, name = view.need(Network, port.network_id), view.need(Node, node_id).name
    if not port.admin_state_up:
        return "it is disabled"
    if not network.admin_state_up:
        return "its network is disabled"
    if faults := view.all(NODE_ERRORS, port.id):
        return faults[0].message
    if faults := [fault for fault in view.all(NODE_ERRORS, network.id) if fault.node_id == node_id]:
        return faults[0].message
    if network.network_type in PROVIDER_TYPES and not provider_patch(view, node_id, network):
        return f"{name} has no bridge for the physical network {network.physical_network!r}"
    return None


def newest_interface(view: View, port_id: str, node_id: str) -> Interface | None:
    """A guest that was plugged again may have left its old interface behind.

    A Nova that still remembers a hybrid plug makes it again, empty, beside a tap that has moved.
    """
    here = [each for each in view.all(INTERFACES_BY_PORT, port_id) if each.node_id == node_id]
    return max(here, key=lambda each: (not each.name.startswith("qvo"), each.ofport), default=None)


def way_in(view: View, port_id: str, node_id: str) -> tuple[int, int] | None:
    """The `in_port` and `vlan` of the frames that the port sends on the node."""
    sub = view.get(Subinterface, port_id)
    interface = newest_interface(view, sub.parent_id if sub else port_id, node_id)
    return (interface.ofport, tagged(sub.vlan) if sub and sub.vlan else UNTAGGED) if interface else None


def port_behind(view: View, node_id: str, ofport: int, vlan: int) -> Port | None:
    """The port whose frames those are that leave br-int by `ofport`, with this in their field `vlan`."""
    for interface in view.all(INTERFACE_AT, (node_id, ofport)):
        subs = view.find(_SUBINTERFACE_AT, (interface.port_id, vlan & ~tagged(0)))
        return view.get(Port, subs[0] if subs else interface.port_id)
    return None
