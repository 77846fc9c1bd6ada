"""Ways into a large cloud: its projects, and a search by name, address or MAC."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, cast

from controller.debug.names import Names, by_project, label
from controller.debug.topology import service_behind
from controller.model.declaration import KINDS
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.indexes import SUBNETS_BY_NETWORK, addresses_of
from controller.pipeline.program import Snapshot
from controller.turns import in_parts, paced

_MOST_HITS = 20
_NAMES_A_PROJECT = 3
_MAC = re.compile(r"[0-9a-f]{2}([-.]?[0-9a-f]{2}){5}")
# Shorter texts would be in every id.
_SHORTEST_ID = 6
_OF_AN_ADDRESS = re.compile(r"[0-9a-f.:/]+")

# Each is a text that has what is wanted, and the id of what it finds.
_Matches = list[tuple[str, str]]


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
    ports = Counter[str]()
    async for part in in_parts(list(view.records[Port].values())):
        ports.update([each.project_id for each in part if not role_of(each.device_owner)])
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
    best: list[tuple[int, int, str, str]] = []
    found, spellings = set[str](), _spellings(text)
    for model, texts_of in _TEXTS.items():
        async for part in in_parts(_every(names, model, project_id)):
            for wanted in spellings:
                ranked = [
                    (0 if word == wanted else 1 if word.startswith(wanted) else 2, len(word), match, id_)
                    for match, id_ in texts_of(names, part, wanted)
                    for word in [match.casefold()]
                ]
                found.update([each[-1] for each in ranked])
                best = _first_of_each(sorted(best + ranked))
    hits = (_hit(names, resource, match) for *_, match, id_ in best if (resource := names.by_id(id_)))
    return Hits(list(hits), len(found))


def _every(names: Names, model: Any, project_id: str | None) -> list[Any]:
    view = cast(Snapshot, names.view)
    if project_id is None:
        return list(view.records[model].values())
    return [] if model is Node else view.all(by_project(model), project_id)


def _first_of_each(ranked: list[tuple[int, int, str, str]]) -> list[tuple[int, int, str, str]]:
    firsts: dict[str, tuple[int, int, str, str]] = {}
    for each in ranked:
        if len(firsts) == _MOST_HITS:
            break
        firsts.setdefault(each[-1], each)
    return list(firsts.values())


def _spellings(text: str) -> set[str]:
    """As typed, and as Baryon writes the address or MAC that it may be."""
    text = text.strip().casefold()
    spellings = {text} - {""}
    with suppress(ValueError):
        spellings.add(str(ip_address(text)))
    if _MAC.fullmatch(text):
        spellings.add(":".join(re.findall("[0-9a-f]{2}", text)))
    return spellings


def _by_name_or_id(resources: Sequence[Any], wanted: str) -> _Matches:
    named = [(each.name, each.id) for each in resources if wanted in each.name.casefold()]
    if len(wanted) < _SHORTEST_ID:
        return named
    return named + [(each.id, each.id) for each in resources if wanted in each.id]


def _by_address(ports: Sequence[Port], wanted: str) -> _Matches:
    if not _OF_AN_ADDRESS.fullmatch(wanted):
        return []
    found = [(port.mac_address, port.id) for port in ports if wanted in port.mac_address]
    found += [(it.ip_address, port.id) for port in ports for it in port.fixed_ips if wanted in it.ip_address]
    paired = (port for port in ports if port.allowed_address_pairs)
    return found + [(each, port.id) for port in paired for each in addresses_of(port) if wanted in each]


def _of_ports(names: Names, ports: Sequence[Port], wanted: str) -> _Matches:
    """An interface stands for its router. A gateway and a floating IP are found with what they serve."""
    found = _by_name_or_id(ports, wanted) + _by_address(ports, wanted)
    found += [(each.dns_name, each.id) for each in ports if wanted in each.dns_name.casefold()]
    for port in [each for each in ports if each.device_owner in TENANT_SERVICE_OWNERS]:
        if (service := service_behind(names, port)) and service.is_main_port:
            found += [(match, port.id) for match, _ in _by_name_or_id([service], wanted)]
    stands_for: dict[str, str | None] = {}
    for port in [each for each in ports if role_of(each.device_owner)] if found else ():
        is_interface = role_of(port.device_owner) is Role.INTERFACE
        router = names.view.get(Router, port.device_id) if is_interface else None
        stands_for[port.id] = router.id if router and names.sees(router) else None
    return [(match, owner) for match, id_ in found if (owner := stands_for.get(id_, id_))]


def _of_floating_ips(names: Names, floating: Sequence[FloatingIp], wanted: str) -> _Matches:
    return [
        (each.floating_ip_address, port.id)
        for each in floating
        if wanted in each.floating_ip_address
        if (port := names.view.get(Port, each.port_id or "")) and names.sees(port)
    ]


def _of_networks(names: Names, networks: Sequence[Network], wanted: str) -> _Matches:
    subnets = (it for each in networks for it in names.view.all(SUBNETS_BY_NETWORK, each.id))
    blocks = (
        [(it.cidr, it.network_id) for it in subnets if wanted in it.cidr]
        if _OF_AN_ADDRESS.fullmatch(wanted)
        else []
    )
    return _by_name_or_id(networks, wanted) + blocks


def _of_routers(names: Names, routers: Sequence[Router], wanted: str) -> _Matches:
    gateways = {each.gw_port_id: each.id for each in routers if each.gw_port_id}
    ports = [port for each in gateways if (port := names.view.get(Port, each))]
    return _by_name_or_id(routers, wanted) + [(it, gateways[id_]) for it, id_ in _by_address(ports, wanted)]


def _of_nodes(names: Names, nodes: Sequence[Node], wanted: str) -> _Matches:
    return _by_name_or_id(nodes, wanted) + [(it.tunnel_ip, it.id) for it in nodes if wanted in it.tunnel_ip]


_TEXTS: dict[type[Resource], Callable[[Names, Sequence[Any], str], _Matches]] = {
    Network: _of_networks,
    Router: _of_routers,
    Port: _of_ports,
    FloatingIp: _of_floating_ips,
    Node: _of_nodes,
}


def _hit(names: Names, resource: Resource, match: str) -> Hit:
    name = label(resource)
    if isinstance(resource, Port):
        service = service_behind(names, resource)
        name = service.name if service else resource.name or resource.dns_name or name
    return Hit(KINDS[type(resource)].singular, resource.id, name, resource.project_id, match)
