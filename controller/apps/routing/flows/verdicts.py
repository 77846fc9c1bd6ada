"""The true status of routers' ports and floating IPs."""

from dataclasses import replace

from controller.model.derived import Verdict
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort
from controller.pipeline.health import is_dead, is_down, lost_uplink, unplaced_verdict, why_in_error
from controller.pipeline.indexes import CENTRALISED, NODE_ERRORS
from controller.pipeline.old_bridges import old_agents_serve
from controller.pipeline.program import View, rule


def router_port_verdict(view: View, port_id: str) -> Verdict:
    def verdict(status: str, reason: str = "", node_id: str = "") -> Verdict:
        return Verdict(id=port_id, model=Port, status=status, reason=reason, node_id=node_id)

    if (port := view.get(RouterPort, port_id)) is None:
        if old_agents_serve(view):
            return verdict(
                DOWN, "Neutron's routers serve until a node has run: baryon node move --finish --gateway"
            )
        return verdict(DOWN, "it has no router, or it, its router, its network or its target is disabled")
    if reason := why_in_error(view, port_id):
        return verdict(ERROR, reason)
    if view.need(Port, port_id).security_groups:
        return verdict(
            ERROR, "it has security groups, which filter no router's port. Disable its port security"
        )
    if port.role is Role.INTERFACE:
        if view.find(CENTRALISED, port.router_id) and not view.get(Attachment, port_id):
            return verdict(DOWN, "one node routes for its router, and that does not reach its network")
        return verdict(ACTIVE)
    if (attachment := view.get(Attachment, port_id)) is None:
        return verdict(DOWN, "no gateway node reaches its network")
    if is_dead(view, attachment.node_id):
        return verdict(DOWN, f"{view.need(Node, attachment.node_id).name} does not answer")
    if is_down(view, attachment.node_id):
        return verdict(DOWN, f"{view.need(Node, attachment.node_id).name} is cut off from the other nodes")
    if cause := lost_uplink(view, attachment.node_id, view.need(Network, port.network_id)):
        return verdict(DOWN, f"{view.need(Node, attachment.node_id).name} {cause}")
    return verdict(ACTIVE, node_id=attachment.node_id)


@rule(Verdict, FloatingIp)
def floatingip_verdict(view: View, floatingip_id: str) -> Verdict:
    floating = view.need(FloatingIp, floatingip_id)
    if faults := view.all(NODE_ERRORS, floatingip_id):
        return Verdict(id=floatingip_id, model=FloatingIp, status=ERROR, reason=faults[0].message)
    if not floating.router_id:
        return Verdict(id=floatingip_id, model=FloatingIp, status=DOWN, reason="it points at nothing")
    return replace(router_port_verdict(view, floating.floating_port_id), id=floatingip_id, model=FloatingIp)


@rule(Verdict, Router)
def router_verdict(view: View, router_id: str) -> Verdict:
    return unplaced_verdict(view, view.need(Router, router_id))
