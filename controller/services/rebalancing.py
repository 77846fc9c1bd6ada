"""Evens out routers, DHCP servers and load balancers, with no more moves than that takes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from controller.model.load_balancer import VIP_OWNER
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import DHCP_OWNER, Port
from controller.model.router import Router
from controller.services.l3_scheduler import Gateways, gateway_nodes, move_to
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
class _Guest:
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


def _even_out(kind: str, guests: Sequence[_Guest]) -> Iterator[Move]:
    load = Counter(guest.home.id for guest in guests)
    places = [guest.home for guest in guests]
    taken = {(guest.id, guest.home.id) for guest in guests}
    moved = True
    while moved:
        moved = False
        for index, guest in enumerate(guests):
            here = places[index]
            free = (node for node in guest.choices if (guest.id, node.id) not in taken)
            best = min(free, key=lambda node: (load[node.id], node.name), default=here)
            if load[best.id] + 1 < load[here.id]:
                load.update({here.id: -1, best.id: 1})
                taken ^= {(guest.id, here.id), (guest.id, best.id)}
                places[index], moved = best, True
    for guest, place in zip(guests, places, strict=True):
        if place != guest.home:
            guest.move(place)
            yield Move(kind, guest.id, guest.home.name, place.name)


def _routers(context: Context) -> Iterator[_Guest]:
    routers, gateways = context.tx.find(Router), Gateways(context)
    homes = gateway_nodes(context.tx, routers)
    for router in routers:
        if home := homes.get(router.id):
            yield _Guest(
                router.id, home, gateways.as_good_as(home, router), partial(move_to, context, router)
            )


def _served_by_shims(context: Context, owner: str) -> Iterator[_Guest]:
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
            for node in usable_nodes(context, network)
            if (zone := node.availability_zone) == here
            or ((port.device_id, zone) not in zones and (zone in hints or here not in hints))
        ]
        served = port.network_id if owner == DHCP_OWNER else port.device_id
        yield _Guest(served, home, choices, partial(_bind, context, port))


def _bind(context: Context, port: Port, node: Node) -> None:
    context.service(Port).change(port, host_id=node.name)
