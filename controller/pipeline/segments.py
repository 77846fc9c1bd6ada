"""Which node may carry which network, and under which local VLAN."""

from controller.model.derived import LocalVlan, Zone
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.node import BridgeMapping, Node
from controller.model.placement import Lease
from controller.model.reports import Patch, Switch
from controller.pipeline.audience import Pool
from controller.pipeline.indexes import RETIRING_SEGMENTS
from controller.pipeline.old_bridges import lacks_old_bridge
from controller.pipeline.program import View, rule


def segment_of(network: Network) -> str:
    if network.network_type == "local":
        return ""
    return f"{network.network_type}/{network.physical_network or ''}/{network.segmentation_id or ''}"


def stale_nodes(view: View, network: Network) -> list[str]:
    """The nodes that may still speak this network's segment for a deleted network."""
    leases = view.all(RETIRING_SEGMENTS, segment_of(network))
    return [lease.node_id for lease in leases if lease.owner != network.id]


def nodes_in_the_way(view: View, network: Network, node_id: str) -> list[str]:
    """The stale nodes that keep the network off this node.

    A tunnel peer can be shut out by its address. On a wire it cannot, so there every node waits.
    """
    stale = stale_nodes(view, network)
    return stale if network.network_type in PROVIDER_TYPES else [each for each in stale if each == node_id]


def provider_patch(view: View, node_id: str, network: Network) -> Patch | None:
    patch = dict(view.need(Switch, node_id).provider_patches).get(network.physical_network or "")
    mapping = patch and BridgeMapping(network.physical_network or "", patch.bridge)
    is_mapped = mapping in view.need(Node, node_id).bridge_mappings
    return patch if is_mapped and not lacks_old_bridge(view, node_id, network.id) else None


@rule(Zone, Lease)
def zone(view: View, lease_id: str) -> Zone | None:
    lease = view.need(Lease, lease_id)
    if lease.pool != Pool.ZONE or not lease.active:
        return None
    return Zone(id=lease_id, node_id=lease.node_id, owner=lease.owner, number=lease.number)


@rule(LocalVlan, Lease)
def local_vlan(view: View, lease_id: str) -> LocalVlan | None:
    lease = view.need(Lease, lease_id)
    if lease.pool != Pool.VLAN or not lease.active or not view.need(Network, lease.owner).admin_state_up:
        return None
    return LocalVlan(id=lease_id, node_id=lease.node_id, network_id=lease.owner, vlan=lease.number)
