"""What depends on a node, and so refuses its removal, or a change that takes something from it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from controller.model.errors import Conflict
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment, Lease, NodeHealth
from controller.model.port import Port
from controller.model.router_port import role_of
from controller.services.placement import answers
from controller.services.service import Context


def check_removal(context: Context, node: Node) -> None:
    override = f"baryon node remove {node.name} --force"
    _refuse_losses(context, node, lambda *_: True, f"Removing {node.name}", override)
    if not answers(context.tx, node) and context.tx.find(Lease, node_id=node.id):
        raise Conflict(
            "NodeInUse",
            f"{node.name} does not answer, so its flows cannot be taken away, and they could join its "
            f"instances to a later network. Bring it back, or switch it off for good and then: {override}",
        )


def check_change(context: Context, old: Node, new: Node) -> None:
    health = context.tx.get(NodeHealth, old.id)
    datapaths = None, old.datapath_type, health and health.datapath_type
    another_switch = new.datapath_type not in datapaths or (
        _host(new.ovsdb) != _host(old.ovsdb) and answers(context.tx, old)
    )
    dropped = {each.physical_network for each in set(old.bridge_mappings) - set(new.bridge_mappings)}

    placements = (each(context) for each in context.registry.placements)
    unfit = {each.owner for each in placements if each.is_fit(old) and not each.is_fit(new)}

    def loses(port: Port, network: Network) -> bool:
        return port.device_owner in unfit or another_switch or network.physical_network in dropped

    # Nothing moves for these, and Baryon cannot know where the new bridge or address leads.
    rewired = dropped & {each.physical_network for each in new.bridge_mappings}
    readdressed = new.tunnel_ip != old.tunnel_ip

    def strands(network: Network) -> bool:
        return network.physical_network in rewired or (readdressed and network.network_type in TUNNEL_TYPES)

    if another_switch or dropped or unfit or readdressed:
        _refuse_losses(context, old, loses, f"This change to {old.name}", "baryon node set --force", strands)


def _refuse_losses(
    context: Context,
    node: Node,
    loses: Callable[[Port, Network], bool],
    deed: str,
    override: str,
    strands: Callable[[Network], bool] = lambda _: False,
) -> None:
    tx = context.tx
    ports = tx.among(Port, "id", [at.id for at in tx.find(Attachment, node_id=node.id)])
    networks = {each.id: each for each in tx.among(Network, "id", {port.network_id for port in ports})}
    placements = {each.owner: each(context) for each in context.registry.placements}
    can_leave = cache(lambda owner, network_id: placements[owner].can_leave(node, networks[network_id]))
    lost = defaultdict(list)
    for port in ports:
        owner, network = port.device_owner, networks[port.network_id]
        stranded = strands(network)
        if port.host_id.lower() not in ("", node.lower_name) or not (stranded or loses(port, network)):
            continue
        if owner in placements and (stranded or not can_leave(owner, network.id)):
            lost[placements[owner].plural + ("" if stranded else " that cannot move")].append(port.id)
        elif owner not in placements and not role_of(owner):
            lost["instances"].append(port.id)
        elif stranded:
            lost["routers' ports or floating IPs"].append(port.id)
    if lost:
        listed = " and ".join(f"{what} ({len(ids)}, such as port {ids[0]})" for what, ids in lost.items())
        message = f"{deed} would cut off {listed}. Give them another node first, or insist with: {override}"
        raise Conflict("NodeInUse", message)


def _host(ovsdb: str) -> str:
    """Another scheme or port leads to the same switch."""
    return ovsdb if ovsdb.startswith("unix:") else ovsdb.partition(":")[2].rpartition(":")[0]
