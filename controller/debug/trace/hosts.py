"""Whoever sends and receives: a port, or a stranger on a provider's wire. Each routes as its subnet says."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from controller.model.derived import LivePort
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.port import Port
from controller.model.router_port import Role
from controller.model.shim import Namespace
from controller.model.subnet import Subnet
from controller.pipeline.indexes import (
    INTERFACE_NETWORKS,
    NEIGHBOUR_AT,
    PORTS_BY_NETWORK,
    PORTS_WITH_ADDRESS,
    SUBNETS_BY_NETWORK,
    addresses_of,
)
from controller.pipeline.program import View
from controller.pipeline.shims import GUEST_SERVERS
from controller.pipeline.values import EVERYWHERE

# For a stranger whose MAC no router has learned. It is set aside for documentation.
_STRANGERS_MAC = "00:00:5e:00:53:01"


@dataclass(frozen=True, slots=True)
class Host:
    network: Network
    address: str
    mac: str
    port: Port | None = None
    # The address is not its own: it was given the packet as a next hop.
    forwards: bool = False


def on_port(view: View, port: Port, address: str) -> Host:
    fixed = any(each.ip_address == address for each in port.fixed_ips)
    pairs = (
        each
        for each in port.allowed_address_pairs
        if ip_address(address) in ip_network(each.ip_address, False)
    )
    mac = port.mac_address if fixed else next((pair.mac_address for pair in pairs), port.mac_address)
    namespace = view.get(Namespace, port.id)
    owns = address in addresses_of(port) or (namespace and namespace.daemons.get("metadata") == address)
    return Host(view.need(Network, port.network_id), address, mac, port, forwards=not owns)


def stranger(view: View, network: Network, address: str) -> Host:
    known = view.all(NEIGHBOUR_AT, (network.id, address))
    return Host(network, address, known[0].mac_address if known else _STRANGERS_MAC)


def holder(view: View, network: Network, address: str) -> Host | None:
    """Who would answer for an address. Of several that may, the one that a router last heard."""
    ports = [port for port in view.all(PORTS_WITH_ADDRESS, address) if port.network_id == network.id]
    if not ports:
        return stranger(view, network, address) if network.network_type in PROVIDER_TYPES else None
    heard = stranger(view, network, address).mac
    best = max(ports, key=lambda port: (view.get(LivePort, port.id) is not None, port.mac_address == heard))
    return on_port(view, best, address)


def subnet_with(view: View, network_id: str, address: str) -> Subnet | None:
    subnets = view.all(SUBNETS_BY_NETWORK, network_id)
    return next((each for each in subnets if ip_address(address) in ip_network(each.cidr)), None)


def next_hop(view: View, host: Host, destination: str) -> str | None:
    if host.port is None:
        return _way_in(view, host.network, destination)
    wanted = ip_address(destination)
    if wanted.version == 6 and wanted.is_link_local:
        return destination
    subnets = [view.need(Subnet, each.subnet_id) for each in host.port.fixed_ips]
    routes = [(subnet.cidr, destination) for subnet in subnets]
    routes += [(route.destination, route.nexthop) for subnet in subnets for route in subnet.host_routes]
    routes += [(EVERYWHERE[each.ip_version], each.gateway_ip) for each in subnets if each.gateway_ip]
    routes += [
        (server.daemons["metadata"], address.partition("/")[0])
        for server in view.all(GUEST_SERVERS, host.network.id)
        for address in server.addresses
        if "metadata" in server.daemons and "." in address
    ]
    fitting = [(ip_network(prefix).prefixlen, via) for prefix, via in routes if wanted in ip_network(prefix)]
    return max(fitting, key=lambda route: route[0])[1] if fitting else None


def _way_in(view: View, network: Network, destination: str) -> str | None:
    """A stranger is taken to have a route to whatever lies behind a router on its wire."""
    if subnet_with(view, network.id, destination):
        return destination
    for role in (Role.GATEWAY, Role.INTERFACE):
        for port in view.all(PORTS_BY_NETWORK, (network.id, role)):
            behind = view.find(INTERFACE_NETWORKS, port.router_id)
            address = port.address(ip_address(destination).version)
            if address and any(subnet_with(view, each, destination) for each in behind):
                return address.ip_address
    return None
