"""Which shims run what. A service is placed by binding its port to a shim's node."""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.port import Port
from controller.model.shim import Shim
from controller.services.service import Context
from controller.store.tables import table_of


def usable_nodes(context: Context, network: Network, *, connected: bool = False) -> list[Node]:
    """Those that are not drained, have a shim that is alive and enabled, and reach the network.

    A shim counts as alive for a while after its death, so what already runs moves only to a `connected` one.
    """
    shims = context.tx.find(Shim, alive=True, admin_state_up=True)
    nodes = context.tx.among(Node, "id", [shim.node_id for shim in shims if shim.connected or not connected])
    return [node for node in nodes if not node.drained and reaches(node, network)]


def choose_nodes(
    context: Context, owner: str, count: int, avoid: Collection[str], network: Network, *, moving: bool
) -> list[Node]:
    """At most `count` usable nodes. `avoid` has names of nodes.

    Connected ones come first, then the network's hinted zones, zones not yet used, and the fewest ports of
    `owner`.
    """
    ports, avoided = table_of(Port).c, {name.lower() for name in avoid}
    nodes = [
        node for node in usable_nodes(context, network, connected=moving) if node.lower_name not in avoided
    ]
    if count <= 0 or not nodes:
        return []
    hosts = sa.select(ports.host_id).where(ports.device_owner == owner)
    load = Counter(host.lower() for host in context.tx.scalars(hosts))
    nodes.sort(key=lambda node: (load[node.lower_name], node.lower_name))
    hints = network.availability_zone_hints
    in_zone = Counter(node.availability_zone for node in context.tx.among(Node, "lower_name", avoided))
    missed = {shim.node_id for shim in context.tx.find(Shim, connected=False)}

    def order(node: Node) -> tuple[bool, bool, int]:
        return node.id in missed, node.availability_zone not in hints, in_zone[node.availability_zone]

    chosen: list[Node] = []
    while nodes and len(chosen) < count:
        node = min(nodes, key=order)
        in_zone[node.availability_zone] += 1
        nodes.remove(node)
        chosen.append(node)
    return chosen
