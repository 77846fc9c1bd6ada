"""Which port is behind an address. Beyond fixed ones only the instances know, so this weighs the signs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from ipaddress import ip_address, ip_network

from controller.ipam.layout import contains
from controller.model.derived import LivePort
from controller.model.placement import Neighbour
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.model.subnet import Subnet
from controller.pipeline.indexes import (
    NEIGHBOUR_AT,
    PORTS_BY_ROUTER,
    PORTS_WITH_ADDRESS,
    PORTS_WITH_MAC,
    SUBNETS_BY_NETWORK,
    WIRED_NETWORKS,
    addresses_of,
)
from controller.pipeline.program import Index, View


def _canonical(prefixes: Iterable[str]) -> set[str]:
    return {str(ip_network(each, strict=False)) for each in prefixes}


_PAIRED = Index(Port, lambda port: _canonical(pair.ip_address for pair in port.allowed_address_pairs))
_UNRESTRICTED = Index(
    Port,
    lambda port: [port.network_id] if port.may_change_mac or port.allowed_address_pairs else [],
)
_ROUTERS_TO = Index(Router, lambda router: _canonical(route.destination for route in router.routes))
_SUBNETS_TO = Index(Subnet, lambda subnet: _canonical(route.destination for route in subnet.host_routes))
_SUBNETS_AT = Index(Subnet, lambda subnet: _canonical([subnet.cidr]))
_HEARD_ON = Index(Neighbour, lambda heard: [heard.ip_address], lambda heard: heard.network_id)


@lru_cache(maxsize=256)
def _prefixes(address: str) -> list[tuple[int, str]]:
    """Those that hold it, longest first. The one of length 0 says nothing of where an address is."""
    lengths = range(ip_address(address).max_prefixlen, 0, -1)
    return [(length, str(ip_network((address, length), strict=False))) for length in lengths]


def subnet_with(view: View, network_id: str, address: str) -> Subnet | None:
    subnets = view.all(SUBNETS_BY_NETWORK, network_id)
    return next((each for each in subnets if contains(each.cidr, address)), None)


def subnets_with(view: View, address: str) -> Iterator[Subnet]:
    """Of all networks."""
    return (subnet for _, prefix in _prefixes(address) for subnet in view.all(_SUBNETS_AT, prefix))


def is_fixed(port: Port, address: str) -> bool:
    return any(each.ip_address == address for each in port.fixed_ips)


def may_use(port: Port, address: str) -> bool:
    """Whether port security lets its instance answer for the address."""
    pairs = (ip_network(each.ip_address, strict=False) for each in port.allowed_address_pairs)
    return (
        port.may_change_mac or is_fixed(port, address) or any(ip_address(address) in each for each in pairs)
    )


def is_live(view: View, port: Port) -> bool:
    return view.get(LivePort, port.id) is not None


def claimants(view: View, network_id: str, address: str, user: Port | None = None) -> list[Port]:
    """The ports that would answer for an address, the likeliest first. `user` has just sent from it.

    If no live one would, those that have the address.
    """
    listing = [port for port in view.all(PORTS_WITH_ADDRESS, address) if port.network_id == network_id]
    if own := [port for port in listing if role_of(port.device_owner)]:
        return own
    macs = [each.mac_address for each in view.all(NEIGHBOUR_AT, (network_id, address))]
    heard = [port for mac in macs for port in view.all(PORTS_WITH_MAC, mac)]
    owners = [port for port in listing if is_fixed(port, address) and is_live(view, port)]
    users = [user] if user and not owners else []
    ranked = (*users, *heard, *owners, *listing, *_in_range(view, network_id, address, listing))
    able = {
        port.id: port
        for port in ranked
        if port.network_id == network_id and is_live(view, port) and may_use(port, address)
    }
    return list(able.values()) or listing


def _in_range(view: View, network_id: str, address: str, listing: list[Port]) -> Iterator[Port]:
    """A pair's range counts if it is a part of the subnet, or if an unbound port reserves the address."""
    subnet = subnet_with(view, network_id, address)
    if subnet and address != subnet.gateway_ip and not any(port.host_id for port in listing):
        shortest = 0 if listing else ip_network(subnet.cidr).prefixlen
        for length, prefix in _prefixes(address):
            yield from view.all(_PAIRED, prefix) if length >= shortest else ()


def possible_users(view: View, network_id: str, address: str) -> list[Port]:
    """Those that are free to take the address, though nothing shows that they have."""
    ports = view.all(_UNRESTRICTED, network_id)
    return [port for port in ports if is_live(view, port) and may_use(port, address)]


def ports_before(view: View, address: str) -> list[tuple[list[int], Port]]:
    """Those that an address which no port lists may lie behind, such as a pod's, each with its weight.

    That is the lengths of the pairs and routes that lead there, so the greatest is the likeliest.
    """
    ports: dict[str, Port] = {}
    lengths: dict[str, list[int]] = defaultdict(list)
    for network_id in view.find(_HEARD_ON, address):
        for port in claimants(view, network_id, address)[:1]:
            ports[port.id], lengths[port.id] = port, [_prefixes(address)[0][0]]
    for length, prefix in _prefixes(address):
        for port in (*view.all(_PAIRED, prefix), *_next_hops(view, prefix)):
            ports[port.id] = port
            lengths[port.id].append(length)
    wires = {each for each in view.find(WIRED_NETWORKS, None) if subnet_with(view, each, address)}
    return [(lengths[port.id], port) for port in ports.values() if not wires or port.network_id in wires]


def _next_hops(view: View, prefix: str) -> Iterable[Port]:
    """The instances that routes to a prefix lead to."""
    hops = [
        (port.network_id, route.nexthop)
        for router in view.all(_ROUTERS_TO, prefix)
        for port in view.all(PORTS_BY_ROUTER, router.id)
        for route in router.routes
        if prefix in _canonical([route.destination])
    ]
    hops += [
        (subnet.network_id, route.nexthop)
        for subnet in view.all(_SUBNETS_TO, prefix)
        for route in subnet.host_routes
        if prefix in _canonical([route.destination])
    ]
    found = (port for hop in hops for port in claimants(view, *hop)[:1])
    return {port.id: port for port in found if not port.trusted}.values()


def stands_in(view: View, port: Port, reserver: Port, address: str) -> bool:
    """Whether the one answers for an address that the other only reserves."""
    is_reserved = address in addresses_of(reserver) and not is_live(view, reserver)
    return is_reserved and port.network_id == reserver.network_id
