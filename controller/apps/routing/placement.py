"""The one node that speaks for a router's port to other nodes and to the wire."""

from controller.apps.health import is_dead
from controller.apps.routing.indexes import FORWARDINGS, GATEWAYS_BY_NODE, INTERFACE_NETWORKS, NODES
from controller.apps.security.pairs import is_movable
from controller.apps.segments import reaches
from controller.model.floatingip import FloatingIp
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role
from controller.pipeline.program import View


def router_port_node(view: View, port: Port, role: Role) -> str | None:
    place = {Role.GATEWAY: _gateway_node, Role.INTERFACE: _interface_node, Role.FLOATING: _floating_node}
    node = place[role](view, port, view.need(Network, port.network_id))
    return node.id if node else None


def _node_of(view: View, port_id: str | None, reaching: Network) -> Node | None:
    attachment = view.get(Attachment, port_id) if port_id else None
    node = view.get(Node, attachment.node_id) if attachment else None
    return node if node and reaches(node, reaching) else None


def _gateway_node(view: View, port: Port, external: Network) -> Node | None:
    """A router stays where it is, unless an admin moves it. A new one goes to the best gateway for it."""
    router = view.need(Router, port.device_id)
    current = _node_of(view, port.id, external)
    wanted = current and current.id != router.shunned_node_id and router.chosen_node_id in (None, current.id)
    if current and current.gateway and wanted:
        return current
    inside = [view.need(Network, each) for each in view.find(INTERFACE_NETWORKS, port.device_id)]
    return min(
        (node for node in view.all(NODES, None) if node.gateway and reaches(node, external)),
        key=lambda node: (
            is_dead(view, node.id) or not node.admin_state_up,
            node.id != router.chosen_node_id,
            node.id == router.shunned_node_id,
            node != current,
            not all(reaches(node, network) for network in inside),
            node.availability_zone not in router.availability_zone_hints,
            len(view.find(GATEWAYS_BY_NODE, node.id)),
            node.name,
        ),
        default=None,
    )


def _interface_node(view: View, port: Port, network: Network) -> Node | None:
    """What must pass the gateway node is sent to the interface's MAC, so that MAC lives there.

    Without a gateway an interface needs a node only where strangers may use it.
    """
    if gateway := _node_of(view, view.need(Router, port.device_id).gw_port_id, network):
        return gateway
    if network.network_type not in PROVIDER_TYPES and not network.external:
        return None
    return _node_of(view, port.id, network) or min(
        (node for node in view.all(NODES, None) if reaches(node, network)),
        key=lambda node: (is_dead(view, node.id), not node.gateway, node.name),
        default=None,
    )


def _floating_node(view: View, port: Port, external: Network) -> Node | None:
    floating = view.need(FloatingIp, port.device_id)
    if not floating.router_id or not (floating.port_id or view.find(FORWARDINGS, floating.id)):
        return None
    gateway_port_id = view.need(Router, floating.router_id).gw_port_id
    return _guest_node(view, floating, external) or _node_of(view, gateway_port_id, external)


def _guest_node(view: View, floating: FloatingIp, external: Network) -> Node | None:
    """An address that guests pass between them has no node of its own."""
    guest = view.get(Port, floating.port_id or "")
    if guest is None or is_movable(view, guest.network_id, floating.fixed_ip_address or ""):
        return None
    return _node_of(view, guest.id, external)
