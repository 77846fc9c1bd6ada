"""Networks, the routers that join them, and their ports, as far as the reader may see them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from typing import Any

from controller.debug.names import Names, by_project, kind_of, label
from controller.debug.trace.causes import why_down
from controller.debug.trace.steps import Named
from controller.model.derived import Verdict
from controller.model.gateway import GatewayGroup
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.resource import ACTIVE, Resource
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.model.security_group import SecurityGroup
from controller.pipeline.indexes import FLOATING_IPS_OF, INTERFACES, SUBNETS_BY_NETWORK
from controller.pipeline.program import Index
from controller.turns import paced


@dataclass(frozen=True, slots=True)
class PortService(Named):
    """What runs behind a port in place of an instance, such as a load balancer."""

    status: str
    problem: str
    # A further port only leads to what the service calls.
    is_main_port: bool


@dataclass(frozen=True, slots=True)
class TopologyPort:
    id: str
    name: str
    addresses: list[str]
    node: str | None
    status: str
    device_owner: str
    floating_ips: list[str]
    project_id: str
    mac_address: str
    dns_name: str
    device_id: str
    # None if nothing is filtered.
    security_groups: list[str] | None
    service: PortService | None
    problem: str


@dataclass(frozen=True, slots=True)
class TopologyNetwork:
    id: str
    name: str
    project_id: str
    external: bool
    segment: str
    subnets: list[str]
    ports: list[TopologyPort]
    status: str
    mtu: int | None
    problem: str


@dataclass(frozen=True, slots=True)
class RouterLink:
    network_id: str
    gateway: bool
    addresses: list[str]
    node: str | None
    port_id: str
    standbys: list[str]
    problem: str


@dataclass(frozen=True, slots=True)
class RouterRoute:
    destination: str
    nexthop: str


@dataclass(frozen=True, slots=True)
class TopologyRouter:
    id: str
    name: str
    status: str
    links: list[RouterLink]
    project_id: str
    routes: list[RouterRoute]
    problem: str


@dataclass(frozen=True, slots=True)
class TopologyGroup:
    id: str
    name: str
    # It moves when a rule comes or goes.
    revision_number: int


@dataclass(frozen=True, slots=True)
class Topology:
    networks: list[TopologyNetwork]
    routers: list[TopologyRouter]
    security_groups: list[TopologyGroup]


@cache
def _all(model: Any) -> Index[Any]:
    return Index(model, lambda each: [None])


def _ids_of(names: Names, model: Any, project_id: str | None) -> list[str]:
    """Of a project's resources, or with None, of all."""
    return names.view.find(_all(model) if project_id is None else by_project(model), project_id)


async def topology(names: Names, project_id: str | None) -> Topology:
    """A project's own, with the networks that its routers and ports are on."""
    view = names.view
    ports: dict[str, list[TopologyPort]] = defaultdict(list)
    async for port_id in paced(_ids_of(names, Port, project_id)):
        if (port := view.get(Port, port_id)) and not role_of(port.device_owner):
            ports[port.network_id].append(_port(names, port))
    routers = [
        _router(names, router)
        async for each in paced(_ids_of(names, Router, project_id))
        if (router := view.get(Router, each))
    ]
    used = {link.network_id for router in routers for link in router.links}
    networks = [
        _network(names, network, sorted(ports[each], key=_by_name))
        async for each in paced(used.union(ports, _ids_of(names, Network, project_id)))
        if (network := view.get(Network, each))
    ]
    worn = {each for some in ports.values() for port in some for each in port.security_groups or ()}
    groups = [
        TopologyGroup(group.id, _name(names, group), group.revision_number if names.sees(group) else 0)
        async for each in paced(sorted(worn))
        if (group := view.get(SecurityGroup, each))
    ]
    networks.sort(key=lambda each: (not each.external, *_by_name(each)))
    return Topology(networks, sorted(routers, key=_by_name), groups)


def service_behind(names: Names, port: Port) -> PortService | None:
    owner = names.by_id(port.device_id) if port.device_owner in TENANT_SERVICE_OWNERS else None
    if not (owner and names.sees(owner)):
        return None
    named, status = Named.of(owner), getattr(owner, "operating_status", port.status)
    is_main = getattr(owner, getattr(owner, "traced_as", ""), port.id) == port.id
    return PortService(named.kind, named.id, named.name, status, getattr(owner, "status_reason", ""), is_main)


def _by_name(each: TopologyPort | TopologyNetwork | TopologyRouter) -> tuple[str, str]:
    return each.name, each.id


def _name(names: Names, resource: Resource) -> str:
    return label(resource) if names.sees(resource) else f"another project's {kind_of(type(resource))}"


def _node_of(names: Names, port: Port) -> Node | None:
    attachment = names.view.get(Attachment, port.id) if names.for_admin else None
    return names.view.get(Node, attachment.node_id) if attachment else None


def _port_problem(names: Names, port: Port) -> str:
    return why.because if port.status != ACTIVE and (why := why_down(names, port)) else ""


def _problem(names: Names, resource: Network | Router) -> str:
    """A verdict may name nodes."""
    verdict = names.view.get(Verdict, resource.id) if resource.status != ACTIVE and names.for_admin else None
    return verdict.reason if verdict else ""


def _port(names: Names, port: Port) -> TopologyPort:
    floating = names.visible(names.view.all(FLOATING_IPS_OF, port.id))
    return TopologyPort(
        id=port.id,
        name=label(port),
        addresses=[each.ip_address for each in port.fixed_ips],
        node=node.name if (node := _node_of(names, port)) else None,
        status=port.status,
        device_owner=port.device_owner,
        floating_ips=[each.floating_ip_address for each in floating],
        project_id=port.project_id,
        mac_address=port.mac_address,
        dns_name=port.dns_name,
        device_id=port.device_id,
        security_groups=list(port.security_groups) if port.filtered else None,
        service=service_behind(names, port),
        problem=_port_problem(names, port),
    )


def _network(names: Names, network: Network, ports: list[TopologyPort]) -> TopologyNetwork:
    segment = (network.network_type, network.physical_network, network.segmentation_id)
    is_seen = names.sees(network)
    subnets = names.visible(names.view.all(SUBNETS_BY_NETWORK, network.id))
    return TopologyNetwork(
        id=network.id,
        name=_name(names, network),
        project_id=network.project_id if is_seen else "",
        external=network.external,
        segment=" ".join(str(each) for each in segment if each) if names.for_admin else "",
        subnets=[each.cidr for each in subnets],
        ports=ports,
        status=network.status if is_seen else "",
        mtu=network.mtu if is_seen else None,
        problem=_problem(names, network),
    )


def _router(names: Names, router: Router) -> TopologyRouter:
    view = names.view
    gateway = view.get(Port, router.gw_port_id) if router.gw_port_id else None
    ports = sorted([*view.all(INTERFACES, router.id), *filter(None, [gateway])], key=label)
    return TopologyRouter(
        id=router.id,
        name=label(router),
        status=router.status,
        links=[_link(names, each, each is gateway) for each in ports],
        project_id=router.project_id,
        routes=[RouterRoute(each.destination, each.nexthop) for each in router.routes],
        problem=_problem(names, router),
    )


def _link(names: Names, port: Port, is_gateway: bool) -> RouterLink:
    node = _node_of(names, port)
    group = names.view.get(GatewayGroup, port.id) if node else None
    members = (names.view.get(Node, each) for each in (group.node_ids if group else ()))
    return RouterLink(
        network_id=port.network_id,
        gateway=is_gateway,
        addresses=[each.ip_address for each in port.fixed_ips],
        node=node.name if node else None,
        port_id=port.id,
        standbys=[each.name for each in members if each and each != node],
        problem=_port_problem(names, port),
    )
