"""Whoever sends and receives: a port, or a stranger on a provider's wire. Each routes as its subnet says."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_interface, ip_network

from controller.debug.trace.claims import claimants, is_fixed
from controller.debug.trace.claims import subnet_with as subnet_with  # features know only this module
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.port import Port
from controller.model.router_port import Role
from controller.model.shim import Namespace
from controller.model.subnet import Subnet
from controller.pipeline.fields import MAC
from controller.pipeline.indexes import (
    INTERFACE_NETWORKS,
    NEIGHBOUR_AT,
    NEIGHBOURS_WITH_MAC,
    PORTS_BY_NETWORK,
    PORTS_WITH_ADDRESS,
    PORTS_WITH_MAC,
    addresses_of,
)
from controller.pipeline.program import View
from controller.pipeline.shims import GUEST_SERVERS, ON_LINK, SERVED, leased_routes, routes_of
from controller.pipeline.values import BROADCAST

# For a stranger whose MAC no router has learned. It is set aside for documentation.
_STRANGERS_MAC = "00:00:5e:00:53:01"
_EVERY_HOST = "255.255.255.255"
# By IP version: the MAC's prefix, and how many bits of the address follow it.
_MULTICAST_MACS = {4: (0x01005E000000, 23), 6: (0x333300000000, 32)}


@dataclass(frozen=True, slots=True)
class Host:
    network: Network
    address: str
    mac: str
    port: Port | None = None
    # The address is not its own: it was given the packet as a next hop.
    forwards: bool = False
    # For a stranger: the networks that it means, since others may use the same addresses. Empty is any.
    towards: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Proxied:
    """The TCP connection that a proxy opens for one that it has taken."""

    sender: Host
    address: str
    port: int


def on_port(view: View, port: Port, address: str) -> Host:
    pairs = sorted(
        (
            each
            for each in port.allowed_address_pairs
            if ip_address(address) in ip_network(each.ip_address, False)
        ),
        key=lambda each: ip_network(each.ip_address, False).num_addresses,
    )
    mac = port.mac_address if is_fixed(port, address) or not pairs else pairs[0].mac_address
    for heard in view.all(NEIGHBOUR_AT, (port.network_id, address)) if port.may_change_mac else ():
        mac = mac if view.find(PORTS_WITH_MAC, heard.mac_address) else heard.mac_address
    namespace = view.get(Namespace, port.id)
    owns = address in addresses_of(port) or (namespace and address in namespace.answers_at)
    owns = owns or port in claimants(view, port.network_id, address)
    return Host(view.need(Network, port.network_id), address, mac, port, forwards=not owns)


def asking(view: View, host: Host) -> Host:
    """As it asks for a neighbour: by an address of its own, also when it passes on another's packet."""
    if host.port is None or not host.forwards:
        return host
    own = (
        each.ip_address for each in host.port.fixed_ips if (":" in each.ip_address) == (":" in host.address)
    )
    return on_port(view, host.port, next(own, host.address))


def ports_with_mac(view: View, mac: str) -> list[Port]:
    """Those that have it, or else those whose guest a router has heard to take it."""
    return view.all(PORTS_WITH_MAC, mac) or [
        port
        for heard in view.all(NEIGHBOURS_WITH_MAC, mac)
        for port in view.all(PORTS_WITH_ADDRESS, heard.ip_address)
        if port.network_id == heard.network_id and port.may_change_mac
    ]


def is_deprecated(view: View, port: Port | None, address: str) -> bool:
    """Whether it is on a subnet that routers advertise, and that has none."""
    subnet = port and subnet_with(view, port.network_id, address)
    return bool(subnet and subnet.ipv6_ra_mode and not _has_router(view, subnet))


def _has_router(view: View, subnet: Subnet) -> bool:
    interfaces = view.all(PORTS_BY_NETWORK, (subnet.network_id, Role.INTERFACE))
    return any(address.subnet_id == subnet.id for port in interfaces for address in port.addresses)


def stranger(view: View, network: Network, address: str) -> Host:
    known = view.all(NEIGHBOUR_AT, (network.id, address))
    return Host(network, address, known[0].mac_address if known else _STRANGERS_MAC)


def holder(view: View, network: Network, address: str, user: Port | None = None) -> Host | None:
    """Who would answer for an address. `user` has just sent from it."""
    if ports := claimants(view, network.id, address, user):
        return on_port(view, ports[0], address)
    return stranger(view, network, address) if network.network_type in PROVIDER_TYPES else None


def is_group(address: str) -> bool:
    return ip_address(address).is_multicast or address == _EVERY_HOST


def group_mac(view: View, network_id: str, address: str) -> int | None:
    """For a multicast or broadcast address, which a host sends to without asking."""
    parsed = ip_address(address)
    if parsed.is_multicast:
        prefix, bits = _MULTICAST_MACS[parsed.version]
        return prefix | int(parsed) & (1 << bits) - 1
    subnet = subnet_with(view, network_id, address) if parsed.version == 4 else None
    block = ip_network(subnet.cidr) if subnet else None
    is_subnets = block and block.num_addresses > 2 and parsed == block.broadcast_address
    return MAC.parse(BROADCAST).value if is_subnets or address == _EVERY_HOST else None


def next_hop(view: View, host: Host, destination: str) -> str | None:
    if host.port is None:
        return _way_in(view, host, destination)
    wanted = ip_address(destination)
    if wanted.version == 6 and wanted.is_link_local:
        return destination
    fitting = [
        (ip_network(prefix).prefixlen, via)
        for prefix, via in _routes(view, host.port)
        if wanted in ip_network(prefix)
    ]
    via = max(fitting, key=lambda route: route[0])[1] if fitting else None
    return destination if via in ("", ON_LINK) else via


def _routes(view: View, port: Port) -> list[tuple[str, str]]:
    """Each prefix with its next hop, if it has one. Of two that are equally long, the first counts."""
    subnets = [view.need(Subnet, each.subnet_id) for each in port.fixed_ips]
    routes = [(subnet.cidr, "") for subnet in subnets]
    if namespace := view.get(Namespace, port.id):
        return routes + [(route.destination, route.nexthop) for route in namespace.routes]
    for subnet in sorted(subnets, key=lambda each: bool(each.ipv6_ra_mode) and not _has_router(view, each)):
        leased = subnet.ip_version == 4 and subnet.enable_dhcp and view.find(SERVED, port.network_id)
        told = leased_routes(view, subnet) if leased else routes_of(subnet)
        routes += [(route.destination, route.nexthop) for route in told]
        routes += [
            (answered, str(address.ip))
            for server in (view.all(GUEST_SERVERS, port.network_id) if leased else ())
            for address in map(ip_interface, server.addresses)
            for answered in server.answers_at
            if str(address.network) == subnet.cidr
        ]
    return routes


def _way_in(view: View, host: Host, destination: str) -> str | None:
    """A stranger is taken to have a route to whatever lies behind a router on its wire."""
    network = host.network
    if subnet_with(view, network.id, destination):
        return destination
    for role in (Role.GATEWAY, Role.INTERFACE):
        for port in view.all(PORTS_BY_NETWORK, (network.id, role)):
            behind = view.find(INTERFACE_NETWORKS, port.router_id)
            behind = [each for each in behind if each in host.towards or not host.towards]
            address = port.address(ip_address(destination).version)
            if address and any(subnet_with(view, each, destination) for each in behind):
                return address.ip_address
    return None
