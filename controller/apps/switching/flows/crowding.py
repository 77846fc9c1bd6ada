"""A flood is one packet, and a switch gives up on a packet after 4,096 tables.

So a node takes only as many ports of a network as a flood can reach. The last to be plugged are in error.
"""

from collections import Counter
from dataclasses import dataclass

from controller.model.derived import LocalVlan, NodeError, Subinterface
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.record import Record
from controller.model.router_port import role_of
from controller.pipeline.audience import Pool, lease_id
from controller.pipeline.ports import newest_interface
from controller.pipeline.program import Index, View, rule

# A broadcast visits up to 3 tables for each port, and a frame for an address pair's MAC up to 16.
MAX_PORTS, MAX_PORTS_WITH_A_MAC = 1300, 200

_PLUGGED = Index(Attachment, lambda at: [] if role_of(at.device_owner) else [(at.node_id, at.network_id)])


@dataclass(frozen=True, slots=True, kw_only=True)
class Surplus(Record):
    """The ports of a network that a node has no room for. The id is the local VLAN's."""

    # By port, what the node has enough of.
    limits: dict[str, str]


@rule(Surplus, LocalVlan)
def find_surplus(view: View, local_id: str) -> Surplus | None:
    local = view.need(LocalVlan, local_id)
    port_ids = view.find(_PLUGGED, (local.node_id, local.network_id))
    if len(port_ids) <= MAX_PORTS_WITH_A_MAC:
        return None
    plugged = {each.ofport: id_ for id_ in port_ids if (each := newest_interface(view, id_, local.node_id))}
    # Subinterfaces come last, or one request could put many running instances in error.
    subs = (sub for id_ in port_ids if (sub := view.get(Subinterface, id_)) and sub.vlan)
    last = sorted((each.id for each in subs), key=lambda id_: view.need(Port, id_).key)
    limits: dict[str, str] = {}
    holders: Counter[str] = Counter()
    for earlier, port_id in enumerate(dict.fromkeys([*map(plugged.__getitem__, sorted(plugged)), *last])):
        macs = view.need(Port, port_id).paired_macs
        if earlier - len(limits) >= MAX_PORTS:
            limits[port_id] = f"{MAX_PORTS} ports of its network"
        elif full := [mac for mac in macs if holders[mac] >= MAX_PORTS_WITH_A_MAC]:
            limits[port_id] = f"{MAX_PORTS_WITH_A_MAC} ports with an address pair for {min(full)}"
        else:
            holders.update(macs)
    return Surplus(id=local_id, limits=limits) if limits else None


@rule(NodeError, Attachment)
def refuse_surplus(view: View, port_id: str) -> NodeError | None:
    at = view.need(Attachment, port_id)
    limit = view.need(Surplus, lease_id(at.node_id, Pool.VLAN, at.network_id)).limits.get(port_id)
    if limit is None:
        return None
    message = (
        f"{view.need(Node, at.node_id).name}: it has {limit}, which is all that a flood can reach, "
        f"so there is no room for {port_id}. Move instances to another node."
    )
    return NodeError(id=port_id, node_id=at.node_id, resource_id=port_id, message=message)
