"""Evens out routers, DHCP servers and load balancers, with no more moves than that takes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from controller.apps.loadbalancer.model import VIP_OWNER
from controller.apps.routing.api.l3_scheduler import Gateways, gateway_nodes, move_to
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import DHCP_OWNER, Port
from controller.model.router import Router
from controller.services.placement import usable_nodes
from controller.services.service import Context


@dataclass(frozen=True, slots=True)
class Move:
    kind: str
    # Of the router, the DHCP server's network, or the load balancer.
    id: str
    source: str
    target: str


@dataclass(slots=True)
class _Workload:
    """Something that runs on `home`. Two with one `id` never share a node."""

    id: str
    home: Node
    choices: list[Node]
    move: Callable[[Node], object]


def rebalance(context: Context) -> list[Move]:
    return [
        *_even_out("router", list(_routers(context))),
        *_even_out("dhcp", list(_served_by_shims(context, DHCP_OWNER))),
        *_even_out("loadbalancer", list(_served_by_shims(context, VIP_OWNER))),
    ]


def _even_out(kind: str, workloads: Sequence[_Workload]) -> Iterator[Move]:
    load = Counter(workload.home.id for workload in workloads)
    places = [workload.home for workload in workloads]
    taken = {(workload.id, workload.home.id) for workload in workloads}
    moved = True
    while moved:
        moved = False
        for index, workload in enumerate(workloads):
            here = places[index]
            free = (node for node in workload.choices if (workload.id, node.id) not in taken)
            best = min(free, key=lambda node: (load[node.id], node.name), default=here)
            if load[best.id] + 1 < load[here.id]:
                load.update({here.id: -1, best.id: 1})
                taken ^= {(workload.id, here.id), (workload.id, best.id)}
                places[index], moved = best, True
    for workload, place in zip(workloads, places, strict=True):
        if place != workload.home:
            workload.move(place)
            yield Move(kind, workload.id, workload.home.name, place.name)


def _routers(context: Context) -> Iterator[_Workload]:
    routers, gateways = context.tx.find(Router), Gateways(context)
    homes = gateway_nodes(context.tx, routers)
    for router in routers:
        if home := homes.get(router.id):
            yield _Workload(
                router.id, home, gateways.as_good_as(home, router), partial(move_to, context, router)
            )


def _served_by_shims(context: Context, owner: str) -> Iterator[_Workload]:
    """Nothing leaves a hinted zone, and a network's DHCP servers stay in as many zones as they are."""
    ports = [
        port for port in context.tx.find(Port, device_owner=owner) if owner != DHCP_OWNER or port.serves_dhcp
    ]
    nodes = {node.lower_name: node for node in context.tx.find(Node)}
    homes = {port.id: nodes[port.host_id.lower()] for port in ports if port.host_id.lower() in nodes}
    zones = {(port.device_id, homes[port.id].availability_zone) for port in ports if port.id in homes}
    for port in ports:
        if (home := homes.get(port.id)) is None:
            continue
        network = context.service(Network).get(port.network_id)
        here, hints = home.availability_zone, network.availability_zone_hints
        choices = [
            node
            for node in usable_nodes(context, network, connected=True)
            if (zone := node.availability_zone) == here
            or ((port.device_id, zone) not in zones and (zone in hints or here not in hints))
        ]
        served = port.network_id if owner == DHCP_OWNER else port.device_id
        yield _Workload(served, home, choices, partial(_bind, context, port))


def _bind(context: Context, port: Port, node: Node) -> None:
    context.service(Port).change(port, host_id=node.name)
