"""The one node that speaks for a router's port to other nodes and to the wire."""

from zlib import crc32

from controller.apps.routing.flows.verdicts import router_port_verdict
from controller.model.derived import Verdict
from controller.model.floatingip import FloatingIp
from controller.model.gateway import GatewayGroup, gateway_needs, trouble
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import Node, reaches
from controller.model.placement import Attachment, GatewayHealth, NodeHealth
from controller.model.port import Port
from controller.model.reports import Switch
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort, role_of
from controller.pipeline.binding import Binder, attached
from controller.pipeline.health import is_dead, is_down, lost_uplink
from controller.pipeline.indexes import (
    CENTRALISED,
    FORWARDINGS,
    GATEWAY_NODES,
    GATEWAYS_BY_NODE,
    INTERFACE_NETWORKS,
    INTERFACES,
    NODES,
)
from controller.pipeline.ports import is_movable
from controller.pipeline.program import View
from controller.pipeline.segments import provider_patch


class RouterPortBinder(Binder):
    def takes(self, port: Port) -> bool:
        return role_of(port.device_owner) is not None

    def attach(self, view: View, port: Port) -> Attachment | None:
        role, network = role_of(port.device_owner), view.need(Network, port.network_id)
        if role is Role.GATEWAY:
            node = _gateway_node(view, port, network)
            return attached(port, node.id, view.need(Router, port.device_id).moves_asked) if node else None
        node = (_interface_node if role is Role.INTERFACE else _floating_node)(view, port, network)
        return attached(port, node.id) if node else None

    def verdict(self, view: View, port: Port) -> Verdict:
        return router_port_verdict(view, port.id)


def follows_gateway(view: View, port: RouterPort) -> bool:
    """Whether the port lives where it does because its router's gateway is there."""
    network = view.need(Network, port.network_id)
    if port.floatingip_id and _guest_node(view, view.need(FloatingIp, port.floatingip_id), network):
        return False
    return _node_of(view, view.need(Router, port.router_id).gw_port_id, network) is not None


def _node_of(view: View, port_id: str | None, reaching: Network) -> Node | None:
    attachment = view.get(Attachment, port_id) if port_id else None
    node = view.get(Node, attachment.node_id) if attachment else None
    return node if node and reaches(node, reaching) else None


def _is_wired(view: View, node: Node, network: Network, holds: bool) -> bool:
    """A mapping may name a bridge that is not there. A node that has not reported keeps what it holds."""
    if network.network_type not in PROVIDER_TYPES or not reaches(node, network):
        return reaches(node, network)
    return bool(provider_patch(view, node.id, network)) if view.get(Switch, node.id) else holds


def _has_uplink(view: View, node: Node, network: Network, holds: bool) -> bool:
    return _is_wired(view, node, network, holds) and not lost_uplink(view, node.id, network)


def _gateway_node(view: View, port: Port, external: Network) -> Node | None:
    """A router stays where it is, unless it has a reason to leave and a better place to go."""
    router = view.need(Router, port.device_id)
    current = _node_of(view, port.id, external)
    asked = current is None or view.need(Attachment, port.id).moves_heard != router.moves_asked
    if current and not current.gateway:
        current = None
    if current and not (is_down(view, current.id) or _may_hand_over(view, current, external, asked)):
        return current
    group = view.get(GatewayGroup, port.id)

    def fitness(node: Node) -> tuple[object, ...]:
        unwell = _is_unwell(view, node) or not _has_uplink(view, node, external, node == current)
        return (
            unwell,
            bool(trouble(node, view.get(NodeHealth, node.id), view.get(GatewayHealth, node.id))),
            asked and not unwell and (node.id != router.chosen_node_id, node.id == router.shunned_node_id),
            node != current,
            bool(group and node.id not in group.node_ids),
        )

    fit = [(fitness(node), node) for node in view.all(GATEWAY_NODES, None) if reaches(node, external)]
    fittest = min((each for each, _ in fit), default=None)
    best = [node for each, node in fit if each == fittest]
    # The nodes' loads change with every router that moves, so they are read only where they decide.
    if len(best) > 1:
        inside = [view.need(Network, each) for each in view.find(INTERFACE_NETWORKS, port.device_id)]
        needs = gateway_needs(router, external, inside)
        best.sort(key=lambda node: needs.rank(node, len(view.find(GATEWAYS_BY_NODE, node.id))))
    return best[0] if best else None


def _is_unwell(view: View, node: Node) -> bool:
    return is_down(view, node.id) or is_dead(view, node.id)


def _may_hand_over(view: View, node: Node, external: Network, asked: bool) -> bool:
    """A node that cannot be told to let go would go on answering beside its successor."""
    has_reason = asked or node.drained or not _has_uplink(view, node, external, holds=True)
    return has_reason and not is_dead(view, node.id)


def _interface_node(view: View, port: Port, network: Network) -> Node | None:
    """What must pass the gateway node is sent to the interface's MAC, so that MAC lives there.

    Without a gateway an interface needs a node only where strangers may use it.
    """
    if view.find(CENTRALISED, port.device_id):
        centre = _centre(view, view.need(Router, port.device_id))
        return centre if centre and reaches(centre, network) else None
    if gateway := _node_of(view, view.need(Router, port.device_id).gw_port_id, network):
        return gateway
    if network.network_type not in PROVIDER_TYPES and not network.external:
        return None
    return _node_of(view, port.id, network) or min(
        (node for node in view.all(NODES, None) if reaches(node, network)),
        key=lambda node: (
            is_dead(view, node.id),
            not _is_wired(view, node, network, True),
            not node.gateway,
            node.name,
        ),
        default=None,
    )


def _centre(view: View, router: Router) -> Node | None:
    """The one node that routes: the gateway's, or else where the interfaces are while that node is well."""
    if gateway := view.get(Attachment, router.gw_port_id or ""):
        return view.get(Node, gateway.node_id)
    networks = [view.need(Network, each) for each in view.find(INTERFACE_NETWORKS, router.id)]
    held = {at.node_id for each in view.find(INTERFACES, router.id) if (at := view.get(Attachment, each))}

    def drawbacks(node: Node) -> tuple[int, ...]:
        unwired = sum(not _is_wired(view, node, network, node.id in held) for network in networks)
        return _is_unwell(view, node), unwired, node.drained

    # All nodes are read only for a move, or each one's health would be every such router's business.
    staying = [node for each in held if (node := view.get(Node, each)) and not any(drawbacks(node))]
    return min(
        staying or view.all(NODES, None),
        key=lambda node: (
            drawbacks(node),
            node.id not in held,
            not node.gateway,
            crc32(f"{router.id}{node.id}".encode()),
        ),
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
    if view.find(CENTRALISED, floating.router_id):
        return None
    guest = view.get(Port, floating.port_id or "")
    if guest is None or is_movable(view, guest.network_id, floating.fixed_ip_address or ""):
        return None
    if guest.network_id not in view.find(INTERFACE_NETWORKS, floating.router_id):
        return None  # it is behind another router
    node, at = _node_of(view, guest.id, external), view.get(Attachment, floating.floating_port_id)
    return node if node and _has_uplink(view, node, external, bool(at and at.node_id == node.id)) else None
