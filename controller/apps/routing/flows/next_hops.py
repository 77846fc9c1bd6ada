"""Routes with several next hops. A hash of the connection picks a bucket, and each bucket has a hop."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from controller.apps.routing.flows.indexes import PORTS_AT
from controller.model.placement import Attachment, Neighbour
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import RouterPort, role_of
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import PORTS_BY_ROUTER
from controller.pipeline.program import View

BUCKETS = 64


class NextHop(NamedTuple):
    exit: RouterPort
    address: str


def connected_hops(view: View, router: Router) -> dict[str, NextHop]:
    """By address, the next hops that lie on a subnet of a port that is up."""
    ports = view.all(PORTS_BY_ROUTER, router.id)
    links = [(ip_network(each.cidr), port) for port in ports for each in port.addresses if each.subnet_id]
    addresses = {route.nexthop: ip_address(route.nexthop) for route in router.routes}
    return {
        text: NextHop(port, text)
        for text, address in addresses.items()
        for prefix, port in reversed(links)
        if address in prefix
    }


def share_buckets(view: View, hops: Sequence[NextHop]) -> Iterator[tuple[int, NextHop]]:
    """By rendezvous hashing, so a hop that comes or goes moves no connection between the others."""
    working = [hop for hop in hops if _is_up(view, hop)] or hops
    for bucket in range(BUCKETS):
        weights = {blake2b(f"{bucket} {hop.address}".encode()).digest(): hop for hop in working}
        yield bucket, weights[max(weights)]


def _is_up(view: View, hop: NextHop) -> bool:
    """An address that no port has is up while it answers the controller."""
    if ports := view.all(PORTS_AT, (hop.exit.network_id, hop.address)):
        return any(_is_plugged(view, port) for port in ports)
    return view.get(Neighbour, f"{hop.exit.network_id}/{hop.address}") is not None


def _is_plugged(view: View, port: Port) -> bool:
    if role_of(port.device_owner):
        return view.get(RouterPort, port.id) is not None
    attachment = view.get(Attachment, port.id)
    return attachment is not None and port.admin_state_up and not is_dead(view, attachment.node_id)
