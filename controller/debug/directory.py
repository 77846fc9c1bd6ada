"""Ways into a large cloud: its projects, and a search by name, address or MAC."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

from controller.debug.names import Names, label
from controller.debug.topology import ids_of, service_behind
from controller.model.declaration import KINDS
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.indexes import FLOATING_IPS_OF, SUBNETS_BY_NETWORK, addresses_of
from controller.pipeline.program import Snapshot
from controller.turns import paced

_MOST_HITS = 20
_NAMES_A_PROJECT = 3
_MAC = re.compile(r"[0-9a-f]{2}([-.]?[0-9a-f]{2}){5}")
# Shorter texts would be in every id.
_SHORTEST_ID = 6


@dataclass(frozen=True, slots=True)
class Hit:
    kind: str
    id: str
    name: str
    project_id: str
    # The name, address or id that has the text.
    match: str


@dataclass(frozen=True, slots=True)
class Hits:
    hits: list[Hit]
    total: int


@dataclass(frozen=True, slots=True)
class ProjectSummary:
    id: str
    networks: int
    routers: int
    ports: int
    # Of its first networks, since Baryon does not know a project's own.
    names: list[str]


@dataclass(frozen=True, slots=True)
class Projects:
    projects: list[ProjectSummary]


async def list_projects(view: Snapshot) -> Projects:
    networks: dict[str, list[str]] = defaultdict(list)
    async for network in paced(list(view.records[Network].values())):
        networks[network.project_id].append(label(network))
    routers = Counter(each.project_id for each in view.records[Router].values())
    every_port = paced(list(view.records[Port].values()))
    ports = Counter([each.project_id async for each in every_port if not role_of(each.device_owner)])
    return Projects(
        [
            ProjectSummary(
                each,
                len(networks[each]),
                routers[each],
                ports[each],
                sorted(networks[each])[:_NAMES_A_PROJECT],
            )
            for each in sorted({*networks, *routers, *ports} - {""})
        ]
    )


async def search(names: Names, project_id: str | None, text: str) -> Hits:
    """Whole matches come first, and then those at a start."""
    wanted, found = _spellings(text), list[tuple[int, int, str, str, Hit]]()
    models: list[type[Resource]] = [Network, Router, Port, *([Node] if project_id is None else [])]
    for model in models:
        async for id_ in paced(ids_of(names, model, project_id)):
            resource = names.view.get(model, id_)
            ranked = [
                (0 if word == each else 1 if word.startswith(each) else 2, len(word), text)
                for text in (_texts(names, resource) if resource else ())
                for each in wanted
                if each in (word := text.casefold()) and (text != id_ or len(each) >= _SHORTEST_ID)
            ]
            if resource and ranked and (hit := _hit(names, resource, min(ranked)[2])):
                found.append((*min(ranked), id_, hit))
    return Hits([each[-1] for each in heapq.nsmallest(_MOST_HITS, found)], len(found))


def _spellings(text: str) -> set[str]:
    """As typed, and as Baryon writes the address or MAC that it may be."""
    text = text.strip().casefold()
    spellings = {text} - {""}
    with suppress(ValueError):
        spellings.add(str(ip_address(text)))
    if _MAC.fullmatch(text):
        spellings.add(":".join(re.findall("[0-9a-f]{2}", text)))
    return spellings


def _texts(names: Names, resource: Resource) -> Iterator[str]:
    yield from (getattr(resource, "name", ""), resource.id)
    if isinstance(resource, Port):
        yield from (resource.dns_name, resource.mac_address, *addresses_of(resource))
        yield from (each.floating_ip_address for each in names.visible(_floating(names, resource)))
        if (service := service_behind(names, resource)) and service.is_main_port:
            yield from (service.name, service.id)
    elif isinstance(resource, Network):
        yield from (each.cidr for each in names.view.all(SUBNETS_BY_NETWORK, resource.id))
    elif isinstance(resource, Node):
        yield resource.tunnel_ip
    elif isinstance(resource, Router) and (gateway := names.view.get(Port, resource.gw_port_id or "")):
        yield from (gateway.mac_address, *addresses_of(gateway))


def _floating(names: Names, port: Port) -> list[FloatingIp]:
    return names.view.all(FLOATING_IPS_OF, port.id)


def _hit(names: Names, resource: Resource, match: str) -> Hit | None:
    """An interface stands for its router. A gateway and a floating IP are found with what they serve."""
    name = label(resource)
    if isinstance(resource, Port) and (role := role_of(resource.device_owner)):
        router = names.view.get(Router, resource.device_id) if role is Role.INTERFACE else None
        return _hit(names, router, match) if router and names.sees(router) else None
    if isinstance(resource, Port):
        service = service_behind(names, resource)
        name = service.name if service else resource.name or resource.dns_name or name
    return Hit(KINDS[type(resource)].singular, resource.id, name, resource.project_id, match)
