"""What the shim should run for each service: its routes, and its connections as strongSwan takes them."""

from dataclasses import dataclass
from math import ceil
from typing import Any

from baryon_plugins.vpn.flows.tunnels import TUNNELS_BY_SERVICE, Tunnel
from baryon_plugins.vpn.model import IKEPolicy, IPsecPolicy, IPsecSiteConnection, Policy, VPNService
from baryon_plugins.vpn.values import BI_DIRECTIONAL, is_plain, version_of
from controller.model.network import SMALLEST_MTU, Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router import Router
from controller.model.shim import ShimService
from controller.model.subnet import Subnet
from controller.pipeline.indexes import INTERFACES
from controller.pipeline.program import View, rule

DAEMON = "strongswan"
# IPv6, UDP and ESP with the longest IV, padding and checksum.
_OVERHEAD = 128
_RETRANSMIT_SECONDS = 2
# fmt: off
_GROUPS = {
    "group2": "modp1024", "group5": "modp1536", "group14": "modp2048", "group15": "modp3072",
    "group16": "modp4096", "group17": "modp6144", "group18": "modp8192", "group19": "ecp256",
    "group20": "ecp384", "group21": "ecp521", "group22": "modp1024s160", "group23": "modp2048s224",
    "group24": "modp2048s256", "group25": "ecp192", "group26": "ecp224", "group27": "ecp224bp",
    "group28": "ecp256bp", "group29": "ecp384bp", "group30": "ecp512bp", "group31": "curve25519",
}
# fmt: on


@dataclass(frozen=True, slots=True)
class Connection:
    initiates: bool
    children: tuple[dict[str, Any], ...]


@dataclass(frozen=True, slots=True, repr=False)  # a repr would show the key
class Peer:
    """The connections with one address and ids. No caller could say which it means, so they share IKE."""

    key: str
    settings: dict[str, Any]
    # By id.
    connections: dict[str, Connection]


@dataclass(frozen=True, slots=True)
class Route:
    mtu: int
    # The router's address in a local subnet, from which the namespace sends its ICMP errors.
    source: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Config:
    peers: tuple[Peer, ...]
    # By CIDR.
    local: dict[str, Route]
    remote: dict[str, Route]
    nameservers: tuple[str, ...]
    retransmit_seconds: int
    # One number serves all of a daemon's connections, and it is how IKEv2 finds a peer dead.
    retransmit_tries: int


def router_addresses(view: View, tunnel: Tunnel) -> dict[str, str]:
    """By local CIDR."""
    ports = view.all(INTERFACES, tunnel.router_id)
    held = {fixed.subnet_id: fixed.ip_address for port in ports for fixed in port.fixed_ips}
    subnets = zip(tunnel.subnet_ids, tunnel.local_cidrs, strict=True)
    return {cidr: held[id_] for id_, cidr in subnets if id_ in held}


@rule(ShimService, VPNService)
def configure(view: View, service_id: str) -> ShimService:
    service = view.need(VPNService, service_id)
    port = view.need(Port, service.port_id or "")
    gateway = view.need(Attachment, view.need(Router, service.router_id).gw_port_id or "")
    outside_mtu = view.need(Network, port.network_id).mtu
    peers: dict[str, Peer] = {}
    local, remote, timeouts = {}, dict[str, Route](), []
    tunnels = (each for each in view.all(TUNNELS_BY_SERVICE, service_id) if each.enabled)
    for tunnel in sorted(tunnels, key=lambda each: each.key):
        connection, addresses = view.need(IPsecSiteConnection, tunnel.id), router_addresses(view, tunnel)
        ike = _ike_settings(view, connection, port)
        ends = repr([ike[name] for name in ("remote_addrs", "local", "remote")])
        peer = peers.setdefault(ends, Peer(connection.psk, ike, {}))
        peer.connections[tunnel.id] = _connection(view, connection, tunnel, ike["version"])
        timeouts.append(connection.dpd.timeout)
        for subnet in (view.need(Subnet, each) for each in tunnel.subnet_ids):
            if subnet.cidr not in addresses:
                continue
            local[subnet.cidr] = Route(view.need(Network, subnet.network_id).mtu, addresses[subnet.cidr])
            mtu = max(min(connection.mtu, outside_mtu - _OVERHEAD), SMALLEST_MTU[subnet.ip_version])
            for cidr in tunnel.peer_cidrs:
                if cidr not in remote or mtu < remote[cidr].mtu:
                    remote[cidr] = Route(mtu, addresses[subnet.cidr])
    subnets = [view.need(Subnet, fixed.subnet_id) for fixed in port.fixed_ips]
    config = Config(
        peers=tuple(peers.values()),
        local=local,
        remote=remote,
        nameservers=tuple(address for subnet in subnets for address in subnet.dns_nameservers),
        retransmit_seconds=_RETRANSMIT_SECONDS,
        retransmit_tries=ceil(min(timeouts, default=1) / _RETRANSMIT_SECONDS),
    )
    return ShimService(
        id=service_id,
        port_id=port.id,
        daemons={DAEMON: config},
        node_id=gateway.node_id,
        least_mtu=max((route.mtu for route in local.values()), default=0),
    )


def _connection(view: View, connection: IPsecSiteConnection, tunnel: Tunnel, ike_version: str) -> Connection:
    esp = view.need(IPsecPolicy, connection.ipsecpolicy_id)
    initiates, dpd = connection.initiator == BI_DIRECTIONAL, connection.dpd
    child = {
        "esp_proposals": [_proposal(esp, for_ike=False)],
        "life_time": esp.lifetime.value,
        "rekey_time": esp.lifetime.value * 85 // 100,
        "rand_time": esp.lifetime.value // 10,
        "dpd_action": "start" if initiates and dpd.action != "clear" else "clear",
        "close_action": "start" if initiates else "none",
    }
    # IKEv1 negotiates one pair of prefixes at a time.
    selectors = [(list(tunnel.local_cidrs), list(tunnel.peer_cidrs))]
    if ike_version == "1":
        selectors = [([local], [peer]) for local, peer in tunnel.pairs]
    children = tuple(child | {"local_ts": local, "remote_ts": peer} for local, peer in selectors)
    return Connection(initiates, children)


def _ike_settings(view: View, connection: IPsecSiteConnection, port: Port) -> dict[str, Any]:
    ike, dpd = view.need(IKEPolicy, connection.ikepolicy_id), connection.dpd
    held = sorted((fixed.ip_address for fixed in port.fixed_ips), key=lambda each: ":" in each)
    own = [each for each in held if version_of(connection.peer_address) in (None, version_of(each))]
    return {
        "version": ike.ike_version.removeprefix("v"),
        "aggressive": "yes" if ike.phase1_negotiation_mode == "aggressive" else "no",
        "proposals": [_proposal(ike, for_ike=True)],
        "rekey_time": ike.lifetime.value * 9 // 10,
        "keyingtries": 0,
        "mobike": "no",
        "dpd_delay": 0 if dpd.action == "disabled" else dpd.interval,
        "dpd_timeout": dpd.timeout,
        "local_addrs": own,
        "remote_addrs": [connection.peer_address],
        "local": {"auth": "psk", "id": _identity(connection.local_id) or next(iter(own), "%any")},
        "remote": {"auth": "psk", "id": _identity(connection.peer_id)},
    }


def _proposal(policy: Policy, *, for_ike: bool) -> str:
    cipher, integrity = (
        each.replace("-", "") for each in (policy.encryption_algorithm, policy.auth_algorithm)
    )
    # Such a cipher checks integrity itself. IKE still needs a function to derive its keys.
    if "gcm" in cipher or "ccm" in cipher:
        integrity = f"prf{integrity}" if for_ike else ""
    return "-".join(filter(None, (cipher, integrity, _GROUPS[policy.pfs])))


def _identity(text: str) -> str:
    """strongSwan tells an id's type by its form, as the peer does, but reads only printable ASCII."""
    return text if is_plain(text) else f"{'email' if '@' in text else 'fqdn'}:#{text.encode().hex()}"
