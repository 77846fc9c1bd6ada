"""What was asked, in words, as the hosts and the packet that it means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import ip_address

from controller.debug.names import Names
from controller.debug.trace import claims, hosts
from controller.debug.trace.hosts import Host
from controller.debug.trace.packet import Packet
from controller.debug.trace.traffic import first_packet, read_traffic
from controller.model.delegation import PrefixDelegation
from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.port import FLOATING_OWNER, Port
from controller.model.router_port import role_of
from controller.pipeline.indexes import (
    FLOATING_IPS_OF,
    PORTS_WITH_ADDRESS,
    SUBNETS_BY_NETWORK,
    WIRED_NETWORKS,
    addresses_of,
)
from controller.pipeline.program import Index

_DELEGATIONS = Index(PrefixDelegation, lambda each: [each.subnet_id])


@dataclass(frozen=True, slots=True)
class TraceRequest:
    sender: Host
    destination: str
    # The port that should get the packet, if TO named one.
    target: Port | None
    traffic: str
    packet: Packet
    # For a tenant, the end that is none of its own.
    outside: str = ""


def read_request(
    names: Names, source: str, target: str, traffic: str, size: int, from_address: str = ""
) -> TraceRequest:
    traffic = traffic.strip().lower()
    kind = read_traffic(traffic)
    source_port, source_address = _read_source(names, source, from_address)
    target_address = _as_address(target)
    target_port = None if target_address else names.find_port(target)
    froms = [source_address] if source_address else addresses_of(source_port) if source_port else []
    tos = addresses_of(target_port) if target_port else [target_address]
    if target_port and not source_port and not _is_on_link(names, target_port, source_address):
        tos = [each.floating_ip_address for each in names.view.all(FLOATING_IPS_OF, target_port.id)] + tos
    is_flood = target_address and source_port and hosts.group_mac(names.view, source_port.network_id, tos[0])
    to_owners = [target_port] if target_port else [] if is_flood else _owners(names, target_address)
    outside = (
        ""
        if is_flood or names.for_admin
        else _outside_end(names, source_port, source_address, to_owners, tos)
    )
    froms.sort(key=lambda address: hosts.is_deprecated(names.view, source_port, address))
    pairs = [(one, other) for one in froms for other in tos if (":" in one) == (":" in other)]
    if not pairs:
        message = f"{source!r} and {target!r} have no addresses of the same IP version."
        raise BadRequest("BadRequest", message + _missing_prefix(names, source_port, target_port))
    if not (pairs := [pair for pair in pairs if kind.version in (None, ip_address(pair[0]).version)]):
        cause = "is an extension header in IPv6: trace what it carries" if kind.version == 4 else "needs IPv6"
        raise InvalidInput("traffic", f"{traffic!r} {cause}")
    # IPv4 first, and then a destination that needs no router.
    origin, destination = min(
        pairs, key=lambda pair: (":" in pair[0], not _is_on_link(names, source_port, pair[1]))
    )
    if source_port and not from_address:
        source_port = _sender_for(names, source_port, origin)
    if (source_port and source_port == target_port) or (origin == destination and not target_port):
        raise BadRequest(
            "BadRequest", f"{source!r} and {target!r} are the same. Such a packet never leaves its host."
        )
    if source_port:
        sender = hosts.on_port(names.view, source_port, origin)
    else:
        sender = _outsider(names, origin, destination, to_owners)
    if size > sender.network.mtu:
        raise InvalidInput("size", f"{names.of(sender.network)} has an MTU of {sender.network.mtu}")
    packet = first_packet(origin, destination, kind, size)
    return TraceRequest(sender, destination, target_port, traffic, packet, outside)


def _as_address(text: str) -> str:
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        if re.fullmatch(r"(\d+\.){3}\d+(/\d+)?", text.strip()):
            raise BadRequest("BadRequest", f"{text!r} is not a valid IP address.") from None
        return ""
    if address.is_unspecified:
        raise BadRequest("BadRequest", f"{address} is no host's address.")
    return str(address)


def _missing_prefix(names: Names, *ports: Port | None) -> str:
    subnets = (each for port in ports if port for each in names.view.all(SUBNETS_BY_NETWORK, port.network_id))
    for subnet in (each for each in subnets if not each.has_prefix):
        shown = names.visible(names.view.all(_DELEGATIONS, subnet.id))
        why = "".join(f": {each.status_reason}" for each in shown if each.status_reason)
        return f" The {names.of(subnet)} waits for its prefix{why}."
    return ""


def _is_on_link(names: Names, port: Port | None, address: str) -> bool:
    return bool(port and hosts.subnet_with(names.view, port.network_id, address))


def _owners(names: Names, address: str) -> list[Port]:
    """Those that the reader may see."""
    ports = names.view.all(PORTS_WITH_ADDRESS, address)
    own = [
        port
        for port in ports
        if names.sees((role_of(port.device_owner) and names.by_id(port.device_id)) or port)
    ]
    if not own:
        weighed = [each for each in claims.ports_before(names.view, address) if names.sees(each[1])]
        own = [port for weight, port in weighed if weight == max(each for each, _ in weighed)]
    return own


def _outside_end(
    names: Names, source: Port | None, origin: str, to_owners: list[Port], destinations: list[str]
) -> str:
    """A tenant's trace has an end of its own. The other may be outside the cloud."""
    if source and to_owners:
        return ""
    address = destinations[0] if source else origin
    own = [source] if source else to_owners
    if not own or _may_be_a_neighbours(names, address, own):
        raise not_yours(address)
    return address


def _may_be_a_neighbours(names: Names, address: str, own: list[Port]) -> bool:
    """On a network that the tenant knows, the answer must not tell a free address from a taken one."""
    for subnet in claims.subnets_with(names.view, address):
        network = names.view.need(Network, subnet.network_id)
        is_upstream = network.network_type in PROVIDER_TYPES and address == subnet.gateway_ip
        holders = names.view.all(PORTS_WITH_ADDRESS, address)
        if is_known(names, network, own) and (
            not is_upstream or any(port.network_id == network.id for port in holders)
        ):
            return True
    return False


def is_known(names: Names, network: Network, own: Iterable[Port | None]) -> bool:
    return names.sees(network) or any(port and port.network_id == network.id for port in own)


def not_yours(address: str) -> NotFound:
    message = f"None of your project's ports has the address {address}. A trace needs one of them at one end,"
    return NotFound("NotFound", f"{message} and at the other one more, or an address outside the cloud.")


def _sender_for(names: Names, port: Port, address: str) -> Port:
    """A port that only reserves an address stands for the one that answers for it."""
    if claims.is_live(names.view, port) or not claims.is_fixed(port, address):
        return port
    return next(iter(names.visible(claims.claimants(names.view, port.network_id, address))), port)


def _read_source(names: Names, text: str, from_address: str) -> tuple[Port | None, str]:
    """No port stands for a host outside. A floating IP stands for the port that it points at."""
    address = _as_address(text)
    if from_address and (address or not _as_address(from_address)):
        raise InvalidInput("from_address", "it takes an IP address, and needs a port as FROM")
    if (own := address or _as_address(from_address)) and hosts.is_group(own):
        raise BadRequest("BadRequest", f"{own} is not the address of one host, so nothing comes from it.")
    if address and not (owners := _owners(names, address)):
        return None, address
    port = _only_sender(names, address, owners) if address else names.find_port(text)
    floating = names.view.get(FloatingIp, port.device_id) if port.device_owner == FLOATING_OWNER else None
    if floating and floating.port_id:
        return names.find(floating.port_id, Port), floating.fixed_ip_address or ""
    if role_of(port.device_owner):
        raise BadRequest(
            "BadRequest",
            f"{text!r} is {names.of(port)}, which sends nothing itself. Name an instance's port.",
        )
    return port, own


def _only_sender(names: Names, address: str, owners: list[Port]) -> Port:
    if len({port.network_id for port in owners}) == 1:
        likeliest = claims.claimants(names.view, owners[0].network_id, address)
        owners = [port for port in likeliest if port in owners][:1] or owners
    try:
        return names.only(address, owners)
    except Conflict as error:
        raise Conflict(
            "Ambiguous", f"{error.message} Put it in place of the address, and add: --from-address {address}"
        ) from None


def _outsider(names: Names, address: str, destination: str, owners: list[Port]) -> Host:
    """On the wire that has its address, or else on one that leads to the destination."""
    view = names.view

    def stranger(network: Network) -> Host:
        return replace(
            hosts.stranger(view, network, address), towards=frozenset(each.network_id for each in owners)
        )

    def rank(network: Network) -> tuple[bool, ...]:
        has_sender, has_destination = (
            bool(hosts.subnet_with(view, network.id, each)) for each in (address, destination)
        )
        leads_there = bool(hosts.next_hop(view, stranger(network), destination))
        return has_sender, has_destination, leads_there, network.external

    network = max(
        (each for each in view.all(WIRED_NETWORKS, None) if is_known(names, each, owners)),
        key=rank,
        default=None,
    )
    if network is None or not any(rank(network)):
        message = (
            f"No port has the address {address}, and there is no external network that it could come from."
        )
        raise NotFound("NotFound", message)
    return stranger(network)
