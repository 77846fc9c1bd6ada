"""Networks, the routers that join them, and their ports."""

from collections import defaultdict
from dataclasses import dataclass

from controller.debug.names import label
from controller.engine.window import Window
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.indexes import FLOATING_IPS_OF, SUBNETS_BY_NETWORK


@dataclass(frozen=True, slots=True)
class TopologyPort:
    id: str
    name: str
    addresses: list[str]
    node: str | None
    status: str
    device_owner: str
    floating_ips: list[str]


@dataclass(frozen=True, slots=True)
class TopologyNetwork:
    id: str
    name: str
    project_id: str
    external: bool
    segment: str
    subnets: list[str]
    ports: list[TopologyPort]


@dataclass(frozen=True, slots=True)
class RouterLink:
    network_id: str
    gateway: bool
    addresses: list[str]
    node: str | None


@dataclass(frozen=True, slots=True)
class TopologyRouter:
    id: str
    name: str
    status: str
    links: list[RouterLink]


@dataclass(frozen=True, slots=True)
class Topology:
    networks: list[TopologyNetwork]
    routers: list[TopologyRouter]


async def topology(window: Window, project_id: str | None) -> Topology:
    """A project's own, with the networks that its routers and ports are on."""
    view = window.view
    routers = {each.id: each for each in window.every(Router) if project_id in (None, each.project_id)}
    guests: dict[str, list[TopologyPort]] = defaultdict(list)
    links: dict[str, list[RouterLink]] = defaultdict(list)
    async for port in window.paced(sorted(window.every(Port), key=label)):
        attachment, role = view.get(Attachment, port.id), role_of(port.device_owner)
        node = view.get(Node, attachment.node_id) if attachment else None
        place = [each.ip_address for each in port.fixed_ips], node.name if node else None
        if role in (Role.INTERFACE, Role.GATEWAY) and port.device_id in routers:
            links[port.device_id].append(RouterLink(port.network_id, role is Role.GATEWAY, *place))
        elif role is None and project_id in (None, port.project_id):
            floating = [each.floating_ip_address for each in view.all(FLOATING_IPS_OF, port.id)]
            guest = TopologyPort(port.id, label(port), *place, port.status, port.device_owner, floating)
            guests[port.network_id].append(guest)
    used = guests.keys() | {link.network_id for each in links.values() for link in each}

    def drawn(net: Network) -> TopologyNetwork:
        segment = " ".join(str(x) for x in (net.network_type, net.physical_network, net.segmentation_id) if x)
        cidrs = [subnet.cidr for subnet in view.all(SUBNETS_BY_NETWORK, net.id)]
        return TopologyNetwork(
            net.id, label(net), net.project_id, net.external, segment, cidrs, guests[net.id]
        )

    networks = sorted(window.every(Network), key=lambda each: (not each.external, label(each)))
    return Topology(
        [drawn(each) for each in networks if each.id in used or project_id in (None, each.project_id)],
        [TopologyRouter(r.id, label(r), r.status, links[r.id]) for r in sorted(routers.values(), key=label)],
    )
