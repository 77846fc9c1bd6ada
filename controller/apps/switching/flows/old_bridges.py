"""A network's old Linux bridge as its uplink. That bridge has the VXLAN device or the physical interface."""

from collections.abc import Iterator

from controller.model.derived import LocalVlan
from controller.model.network import TUNNEL_TYPES, Network
from controller.pipeline import tables as t
from controller.pipeline.actions import Output, Resubmit, assign
from controller.pipeline.audience import Parcel, Pool, hosts_of, lease_id, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.old_bridges import JOINS, old_agents_serve
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import UNTAGGED, uplink_key

# Above the patch port, and below what routers do to a frame before it leaves.
_INSTEAD = Priority.NORMAL + 1


@app(Network)
def join_old_bridges(view: View, network: Network) -> Iterator[Parcel]:
    """Both ways in stay open, so that the nodes need not change to Baryon's tunnels at one instant."""
    for join in view.all(JOINS, network.id):
        here, frames = node(join.node_id), Match(network=network.key)
        yield here.gets(hosts_of(network.id))
        if not (local := view.get(LocalVlan, lease_id(join.node_id, Pool.VLAN, network.id))):
            continue
        tag = {} if network.vlan_transparent else {"vlan": UNTAGGED}
        arrive = assign(network=network.key, source=uplink_key(local.vlan), from_uplink=True)
        yield here.gets(Flow(t.CLASSIFY, Match(in_port=join.ofport, **tag), arrive, Resubmit(t.FIND_SOURCE)))
        if old_agents_serve(view):
            yield here.gets(Flow(t.METADATA, frames, Resubmit(t.ARP_RESPONDER), priority=Priority.OVERRIDE))
        if old_agents_serve(view) or network.network_type not in TUNNEL_TYPES:
            yield here.gets(Flow(t.UPLINK, frames, Output(join.ofport), priority=_INSTEAD))
