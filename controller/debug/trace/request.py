"""What was asked, in words, as the hosts and the packet that it means."""

import re
from dataclasses import dataclass
from ipaddress import ip_address

from controller.apps.routing.families import FAMILIES
from controller.debug.names import Names
from controller.debug.trace import hosts
from controller.debug.trace.hosts import Host
from controller.debug.trace.packet import (
    DESTINATION,
    DESTINATION_PORT,
    MESSAGE_TYPE,
    PROTOCOLS,
    SOURCE,
    SOURCE_PORT,
    Packet,
)
from controller.model.errors import BadRequest, InvalidInput, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import FLOATING_OWNER, Port
from controller.model.router_port import role_of
from controller.pipeline.fields import ETH_TYPE, IP_PROTO, TTL
from controller.pipeline.indexes import FLOATING_IPS_OF, PORTS_WITH_ADDRESS, WIRED_NETWORKS, addresses_of
from controller.pipeline.values import FRESH_TTL

_CLIENT_PORT, _LAST_PORT = 49152, 65535


@dataclass(frozen=True, slots=True)
class TraceRequest:
    sender: Host
    destination: str
    # The port that should get the packet, if TO named one.
    target: Port | None
    traffic: str
    packet: Packet


def read_request(names: Names, source: str, target: str, traffic: str, size: int) -> TraceRequest:
    traffic = traffic.strip().lower()
    protocol, number = _read_traffic(traffic)
    source_port, source_address = _read_source(names, source)
    target_port, target_address = _read_target(names, target)
    froms = [source_address] if source_address else addresses_of(source_port) if source_port else []
    tos = [target_address] if target_address else addresses_of(target_port) if target_port else []
    if target_port and not source_port and not _is_on_link(names, target_port, source_address):
        tos = [each.floating_ip_address for each in names.view.all(FLOATING_IPS_OF, target_port.id)] + tos
    froms.sort(key=lambda address: hosts.is_deprecated(names.view, source_port, address))
    pairs = [(one, other) for one in froms for other in tos if (":" in one) == (":" in other)]
    if not pairs:
        raise BadRequest("BadRequest", f"{source!r} and {target!r} have no addresses of the same IP version.")
    # IPv4 first, and then a destination that needs no router.
    origin, destination = min(
        pairs, key=lambda pair: (":" in pair[0], not _is_on_link(names, source_port, pair[1]))
    )
    if (source_port and source_port == target_port) or (origin == destination and not target_port):
        raise BadRequest(
            "BadRequest", f"{source!r} and {target!r} are the same. Such a packet never leaves its host."
        )
    if source_port:
        sender = hosts.on_port(names.view, source_port, origin)
    else:
        sender = _outsider(names, origin, destination)
    if size > sender.network.mtu:
        raise InvalidInput("size", f"{names.of(sender.network)} has an MTU of {sender.network.mtu}")

    packet = first_packet(origin, destination, protocol, number, size)
    return TraceRequest(sender, destination, target_port, traffic, packet)


def _read_traffic(traffic: str) -> tuple[str, int]:
    """The protocol and the server's port."""
    if traffic == "icmp":
        return traffic, 0
    shape = re.fullmatch(r"(tcp|udp)/(\d{1,5})", traffic, re.ASCII)
    if not shape or not 0 < int(shape[2]) <= _LAST_PORT:
        raise InvalidInput(
            "traffic", f"{traffic!r} is none of icmp, tcp/PORT and udp/PORT, with a port from 1 to 65535"
        )
    return shape[1], int(shape[2])


def first_packet(origin: str, destination: str, protocol: str, number: int, size: int) -> Packet:
    family, packet = FAMILIES[ip_address(origin).version], Packet(size)
    packet[ETH_TYPE], packet[TTL] = family.eth_type, FRESH_TTL
    packet[IP_PROTO] = PROTOCOLS.get(protocol, family.icmp)
    packet[SOURCE], packet[DESTINATION] = int(ip_address(origin)), int(ip_address(destination))
    if packet.is_icmp:
        packet[MESSAGE_TYPE] = family.echo_request
    else:
        packet[SOURCE_PORT], packet[DESTINATION_PORT] = _CLIENT_PORT, number
    return packet


def _as_address(text: str) -> str:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        if re.fullmatch(r"(\d+\.){3}\d+(/\d+)?", text.strip()):
            raise BadRequest("BadRequest", f"{text!r} is not a valid IP address.") from None
        return ""
    if address.is_multicast or address.is_unspecified or str(address) == "255.255.255.255":
        raise BadRequest("BadRequest", f"{address} is not the address of one host.")
    return str(address)


def _is_on_link(names: Names, port: Port | None, address: str) -> bool:
    return bool(port and hosts.subnet_with(names.view, port.network_id, address))


def _owners(names: Names, address: str) -> list[Port]:
    """A tenant may name only its own addresses, and is not told whether another has the rest."""
    ports = names.view.all(PORTS_WITH_ADDRESS, address)
    own = [
        port
        for port in ports
        if names.sees((role_of(port.device_owner) and names.by_id(port.device_id)) or port)
    ]
    if not (own or names.for_admin):
        raise NotFound("NotFound", f"None of your project's ports has the address {address}.")
    return own


def _read_target(names: Names, text: str) -> tuple[Port | None, str]:
    if address := _as_address(text):
        _owners(names, address)
        return None, address
    return names.find_port(text), ""


def _read_source(names: Names, text: str) -> tuple[Port | None, str]:
    """No port stands for a host outside. A floating IP stands for the port that it points at."""
    address = _as_address(text)
    if address and not (owners := _owners(names, address)):
        return None, address
    port = names.only(address, owners) if address else names.find_port(text)
    floating = names.view.get(FloatingIp, port.device_id) if port.device_owner == FLOATING_OWNER else None
    if floating and floating.port_id:
        return names.find(floating.port_id, Port), floating.fixed_ip_address or ""
    if role_of(port.device_owner):
        raise BadRequest(
            "BadRequest",
            f"{text!r} is {names.of(port)}, which sends nothing itself. Name an instance's port.",
        )
    return port, address


def _outsider(names: Names, address: str, destination: str) -> Host:
    """On the wire that has its address, or else on one that leads to the destination."""
    view = names.view

    def rank(network: Network) -> tuple[bool, ...]:
        has_sender, has_destination = (
            bool(hosts.subnet_with(view, network.id, each)) for each in (address, destination)
        )
        leads_there = bool(hosts.next_hop(view, hosts.stranger(view, network, address), destination))
        return has_sender, has_destination, leads_there, network.external

    network = max(view.all(WIRED_NETWORKS, None), key=rank, default=None)
    if network is None or not any(rank(network)):
        message = (
            f"No port has the address {address}, and there is no external network that it could come from."
        )
        raise NotFound("NotFound", message)
    return hosts.stranger(view, network, address)
