"""The true status of each resource, and why."""

from controller.apps.routing.flows.verdicts import router_port_verdict
from controller.apps.switching.flows.binding import guest_node, is_bound_to_no_node, why_closed
from controller.apps.switching.flows.provisioning import awaits_lease, why_refused
from controller.apps.switching.flows.segments import nodes_in_the_way
from controller.model.derived import LivePort, Verdict
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Switch
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.model.shim import NamespaceState
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import FAULTS, INTERFACES_BY_PORT
from controller.pipeline.program import View, rule


def _why_unattached(view: View, port: Port) -> str:
    if node_id := guest_node(view, port):
        stale = nodes_in_the_way(view, view.need(Network, port.network_id), node_id)
        names = ", ".join(view.need(Node, each).name for each in stale)
        return f"its network's segment was a deleted network's, and {names} has yet to let go of it"
    if plugged := view.all(INTERFACES_BY_PORT, port.id):
        return f"it is bound to {port.host_id!r} but plugged on {view.need(Node, plugged[0].node_id).name}"
    if is_bound_to_no_node(view, port):
        return f"it is bound to {port.host_id!r}, which is no node"
    return "it is not plugged"


@rule(Verdict, Port)
def port_verdict(view: View, port_id: str) -> Verdict | None:
    port, attachment = view.need(Port, port_id), view.get(Attachment, port_id)
    if role_of(port.device_owner):
        return router_port_verdict(view, port_id)
    if (state := view.get(NamespaceState, port_id)) and state.problem:
        reason = f"{view.need(Node, state.node_id).name}: its shim says: {state.problem}"
        return Verdict(id=port_id, model=Port, status=ERROR, reason=reason)
    if reason := why_refused(view, port):
        return Verdict(id=port_id, model=Port, status=ERROR, reason=reason)
    if attachment is None:
        return Verdict(id=port_id, model=Port, status=DOWN, reason=_why_unattached(view, port))
    node_id = attachment.node_id
    if is_dead(view, node_id):
        reason = f"{view.need(Node, node_id).name} does not answer"
        return Verdict(id=port_id, model=Port, status=DOWN, reason=reason)
    # Until its node reports, the port keeps the status that it has.
    view.need(Switch, node_id)
    if view.get(LivePort, port_id):
        if awaits_lease(view, port):
            return None  # a new port stays DOWN, and one that is ACTIVE stays so while its servers move
        return Verdict(id=port_id, model=Port, status=ACTIVE, node_id=node_id)
    reason = why_closed(view, port, node_id) or "its node is not ready for it"
    faults = view.all(FAULTS, port_id) + view.all(FAULTS, port.network_id)
    status = ERROR if any(fault.message == reason for fault in faults) else DOWN
    return Verdict(id=port_id, model=Port, status=status, reason=reason)


@rule(Verdict, Network)
def network_verdict(view: View, network_id: str) -> Verdict:
    return _unplaced_verdict(view, view.need(Network, network_id))


@rule(Verdict, Router)
def router_verdict(view: View, router_id: str) -> Verdict:
    return _unplaced_verdict(view, view.need(Router, router_id))


def _unplaced_verdict(view: View, resource: Network | Router) -> Verdict:
    """For what lives on no one node."""
    if not resource.admin_state_up:
        return Verdict(id=resource.id, model=type(resource), status=DOWN, reason="it is disabled")
    if faults := view.all(FAULTS, resource.id):
        return Verdict(id=resource.id, model=type(resource), status=ERROR, reason=faults[0].message)
    return Verdict(id=resource.id, model=type(resource), status=ACTIVE)
