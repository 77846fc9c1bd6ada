"""Where a guest's port lives, whether it is open there, and what the shims must do before it is ACTIVE."""

from functools import partial

from controller.model.derived import LivePort, LocalVlan, Subinterface, Verdict, Zone
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import MigrationSignal, Switch
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.shim import Applied, Guest, NamespaceState, applied_id
from controller.model.subnet import Subnet
from controller.pipeline.audience import Pool, lease_id
from controller.pipeline.binding import Binder, attached
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import INTERFACES_BY_PORT, NODE_BY_NAME, NODE_ERRORS
from controller.pipeline.ports import is_bound_to_no_node, newest_interface, why_closed
from controller.pipeline.program import Index, View
from controller.pipeline.segments import nodes_in_the_way
from controller.pipeline.shims import GUEST_SERVERS, SERVED, has_live_shim

_REFUSALS = Index(NamespaceState, lambda state: list(state.refused))


def _why_refused(view: View, port: Port) -> str:
    """What a shim's daemon would not take of the port, or of a subnet that should give it a lease."""
    leasing = not port.trusted and view.find(SERVED, port.network_id)
    for id_ in (port.id, *(fixed.subnet_id for fixed in port.fixed_ips if leasing)):
        for state in view.all(_REFUSALS, id_):
            if id_ == port.id or not view.need(Subnet, id_).autoconfigured:
                part = "" if id_ == port.id else f"subnet {id_}: "
                return f"{view.need(Node, state.node_id).name}: {part}{state.refused[id_]}"
    return ""


def _awaits_lease(view: View, port: Port) -> bool:
    """Whether some live shim is about to be able to give the port its lease, and none can yet."""
    guest, hopeful = view.get(Guest, port.id), False
    if guest is None or not any(each.leased for each in guest.addresses):
        return False
    for server in view.all(GUEST_SERVERS, port.network_id):
        state, node_id = view.get(NamespaceState, server.id), server.node_id
        if not has_live_shim(view, node_id) or (state and state.problem):
            continue
        applied = view.get(Applied, applied_id(node_id, Guest, port.id))
        if applied and applied.record == guest and state and state.current and view.get(LivePort, server.id):
            return False
        hopeful |= not why_closed(view, view.need(Port, server.id), node_id)
    return hopeful


def guest_node(view: View, port: Port) -> str | None:
    """The node that `binding:host_id` names, or else the first to plug the port, once it is plugged.

    A migration's destination takes the port when the guest speaks there. A subinterface follows its parent.
    """
    if (sub := view.get(Subinterface, port.id)) and sub.vlan:
        parent = view.get(Attachment, sub.parent_id)
        return parent.node_id if parent else None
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


def _why_unattached(view: View, port: Port) -> str:
    if node_id := guest_node(view, port):
        stale = nodes_in_the_way(view, view.need(Network, port.network_id), node_id)
        names = ", ".join(view.need(Node, each).name for each in stale)
        return f"its network's segment was a deleted network's, and {names} has yet to let go of it"
    if (sub := view.get(Subinterface, port.id)) and sub.vlan:
        return f"its parent port {sub.parent_id} is on no node"
    if plugged := view.all(INTERFACES_BY_PORT, port.id):
        return f"it is bound to {port.host_id!r} but plugged on {view.need(Node, plugged[0].node_id).name}"
    if is_bound_to_no_node(view, port):
        return f"it is bound to {port.host_id!r}, which is no node"
    return "it is not plugged"


class InterfaceBinder(Binder):
    """For any port that no later feature takes."""

    def takes(self, port: Port) -> bool:
        return True

    def attach(self, view: View, port: Port) -> Attachment | None:
        return attached(port, node_id) if (node_id := guest_node(view, port)) else None

    def open(self, view: View, port: Port, node_id: str) -> LivePort | None:
        sub = view.get(Subinterface, port.id)
        interface = newest_interface(view, sub.parent_id if sub else port.id, node_id)
        if interface is None or why_closed(view, port, node_id):
            return None
        view.need(LocalVlan, lease_id(node_id, Pool.VLAN, port.network_id))
        return LivePort(
            id=port.id,
            node_id=node_id,
            network_id=port.network_id,
            key=port.key,
            ofport=interface.ofport,
            zone=view.need(Zone, lease_id(node_id, Pool.ZONE, port.id)).number,
            shares_interface=sub is not None,
            vlan=sub.vlan if sub else 0,
        )

    def verdict(self, view: View, port: Port) -> Verdict | None:
        attachment, verdict = view.get(Attachment, port.id), partial(Verdict, id=port.id, model=Port)
        if (state := view.get(NamespaceState, port.id)) and state.problem:
            reason = f"{view.need(Node, state.node_id).name}: its shim says: {state.problem}"
            return verdict(status=ERROR, reason=reason)
        if reason := _why_refused(view, port):
            return verdict(status=ERROR, reason=reason)
        if attachment is None:
            return verdict(status=DOWN, reason=_why_unattached(view, port))
        node_id = attachment.node_id
        if is_dead(view, node_id):
            reason = f"{view.need(Node, node_id).name} does not answer"
            return verdict(status=DOWN, reason=reason)
        # Until its node reports, the port keeps the status that it has.
        view.need(Switch, node_id)
        if view.get(LivePort, port.id):
            if _awaits_lease(view, port):
                return None  # a new port stays DOWN, and one that is ACTIVE stays so while its servers move
            return verdict(status=ACTIVE, node_id=node_id)
        reason = why_closed(view, port, node_id) or "its node is not ready for it"
        faults = view.all(NODE_ERRORS, port.id) + view.all(NODE_ERRORS, port.network_id)
        status = ERROR if any(fault.message == reason for fault in faults) else DOWN
        return verdict(status=status, reason=reason)
