"""Networks, the routers that join them, and their ports."""

from collections import defaultdict
from typing import Any

from controller.debug.names import label
from controller.engine.window import Window
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.reverse_indexes import FLOATING_IPS_OF
from controller.pipeline.router_indexes import SUBNETS_BY_NETWORK


async def topology(window: Window, project_id: str | None) -> dict[str, Any]:
    """A project's own, with the networks that its routers and ports are on."""
    view = window.view
    routers = {each.id: each for each in window.every(Router) if project_id in (None, each.project_id)}
    guests: dict[str, list[dict[str, Any]]] = defaultdict(list)
    links: dict[str, list[dict[str, Any]]] = defaultdict(list)
    async for port in window.in_slices(sorted(window.every(Port), key=label)):
        attachment, role = view.get(Attachment, port.id), role_of(port.device_owner)
        node = view.get(Node, attachment.node_id) if attachment else None
        common = {"addresses": [each.ip_address for each in port.fixed_ips], "node": node and node.name}
        if role in (Role.INTERFACE, Role.GATEWAY) and port.device_id in routers:
            links[port.device_id].append(
                {"network_id": port.network_id, "gateway": role is Role.GATEWAY} | common
            )
        elif role is None and project_id in (None, port.project_id):
            floating = [each.floating_ip_address for each in view.all(FLOATING_IPS_OF, port.id)]
            more = {"status": port.status, "device_owner": port.device_owner, "floating_ips": floating}
            guests[port.network_id].append({"id": port.id, "name": label(port)} | common | more)
    used = guests.keys() | {link["network_id"] for each in links.values() for link in each}
    return {
        "networks": [
            {
                "id": network.id,
                "name": label(network),
                "project_id": network.project_id,
                "external": network.external,
                "segment": " ".join(
                    str(each)
                    for each in (network.network_type, network.physical_network, network.segmentation_id)
                    if each
                ),
                "subnets": [subnet.cidr for subnet in view.all(SUBNETS_BY_NETWORK, network.id)],
                "ports": guests.get(network.id, []),
            }
            for network in sorted(window.every(Network), key=lambda each: (not each.external, label(each)))
            if network.id in used or project_id in (None, network.project_id)
        ],
        "routers": [
            {"id": router.id, "name": label(router), "status": router.status, "links": links[router.id]}
            for router in sorted(routers.values(), key=label)
        ],
    }
