"""What the shims must have done for a port before it is ACTIVE."""

from controller.model.derived import LivePort
from controller.model.node import Node
from controller.model.port import Port
from controller.model.shim import Applied, Guest, NamespaceState, applied_id
from controller.model.subnet import Subnet
from controller.pipeline.ports import why_closed
from controller.pipeline.program import Index, View
from controller.pipeline.shims import GUEST_SERVERS, SERVED, has_live_shim

_REFUSALS = Index(NamespaceState, lambda state: list(state.refused))


def why_refused(view: View, port: Port) -> str:
    """What a shim's daemon would not take of the port, or of a subnet that should give it a lease."""
    leasing = not port.trusted and view.find(SERVED, port.network_id)
    for id_ in (port.id, *(fixed.subnet_id for fixed in port.fixed_ips if leasing)):
        for state in view.all(_REFUSALS, id_):
            if id_ == port.id or not view.need(Subnet, id_).autoconfigured:
                part = "" if id_ == port.id else f"subnet {id_}: "
                return f"{view.need(Node, state.node_id).name}: {part}{state.refused[id_]}"
    return ""


def awaits_lease(view: View, port: Port) -> bool:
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
