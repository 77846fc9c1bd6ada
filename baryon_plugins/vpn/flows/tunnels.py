"""The traffic that each connection claims. It does so in every state, so none of it takes another way."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import product

from baryon_plugins.vpn.flows import tables as own
from baryon_plugins.vpn.flows.tables import VpnReason
from baryon_plugins.vpn.model import IPsecSiteConnection, VPNEndpointGroup, VPNService
from controller.apps.routing.families import FAMILIES, family_of
from controller.model.derived import Cloud
from controller.model.port import Port
from controller.model.record import Record
from controller.model.router import Router
from controller.model.router_port import Role
from controller.model.subnet import Subnet
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Drop, Resubmit, assign
from controller.pipeline.audience import Parcel, nodes_routing, users_of
from controller.pipeline.fields import Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import PORTS_BY_ROUTER
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.table import Priority


@dataclass(frozen=True, slots=True, kw_only=True)
class Tunnel(Record):
    """A connection's two ends, as prefixes. The id is the connection's."""

    key: int
    service_id: str
    router_id: str
    router_key: int
    # Of the service's port.
    port_key: int
    enabled: bool
    subnet_ids: tuple[str, ...]
    local_cidrs: tuple[str, ...]
    peer_cidrs: tuple[str, ...]

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return list(product(self.local_cidrs, self.peer_cidrs))

    @property
    def precedence(self) -> tuple[bool, int]:
        """Of those that claim the same pair, the least has it."""
        return not self.enabled, self.key


TUNNELS_BY_SERVICE = Index(Tunnel, lambda tunnel: [tunnel.service_id])
_BY_ROUTER = Index(Tunnel, lambda tunnel: [tunnel.router_id])
_BY_PAIR = Index(Tunnel, lambda tunnel: [(tunnel.router_id, *pair) for pair in tunnel.pairs])


@rule(Tunnel, IPsecSiteConnection)
def find_ends(view: View, connection_id: str) -> Tunnel:
    connection = view.need(IPsecSiteConnection, connection_id)
    service = view.need(VPNService, connection.vpnservice_id)
    subnet_ids: tuple[str, ...] = (service.subnet_id or "",)
    peer_cidrs = connection.peer_cidrs
    if connection.local_ep_group_id and connection.peer_ep_group_id:
        subnet_ids = view.need(VPNEndpointGroup, connection.local_ep_group_id).endpoints
        peer_cidrs = view.need(VPNEndpointGroup, connection.peer_ep_group_id).endpoints
    return Tunnel(
        id=connection.id,
        key=connection.key,
        service_id=service.id,
        router_id=service.router_id,
        router_key=view.need(Router, service.router_id).key,
        port_key=view.need(Port, service.port_id or "").key,
        enabled=connection.admin_state_up and service.admin_state_up,
        subnet_ids=subnet_ids,
        local_cidrs=tuple(view.need(Subnet, each).cidr for each in subnet_ids),
        peer_cidrs=peer_cidrs,
    )


def tunnel_for(view: View, router_id: str, local: str, remote: str) -> Tunnel | None:
    """The one that the flows choose between these two addresses."""
    claims = [
        (-ip_network(peer).prefixlen, tunnel.precedence, tunnel.id)
        for tunnel in view.all(_BY_ROUTER, router_id)
        for inside, peer in tunnel.pairs
        if ip_address(local) in ip_network(inside) and ip_address(remote) in ip_network(peer)
    ]
    return view.need(Tunnel, min(claims)[2]) if claims else None


def between(origin: str, destination: str, **more: Value) -> Match:
    family = family_of(origin)
    return family.to(destination, **{family.source.name: origin}, **more)


def into_router(router_key: int, port_key: int) -> tuple[Action, ...]:
    """As from outside, so it cannot leave by the gateway. A tunnel, like NAT, crosses address scopes."""
    origin = assign(from_outside=True, from_uplink=True, translated=True)
    return *assign(router=router_key, target=port_key), *origin, Resubmit(t.ROUTER_IN)


def _priority(prefix: str, *, connected: bool = False) -> int:
    """The longest prefix wins, and of two equal ones the router's own subnet."""
    return Priority.NORMAL + 2 * ip_network(prefix).prefixlen + connected


@app(Cloud)
def spare_link_local(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """A peer may have every address, but the router must still hear its neighbours."""
    for family in FAMILIES.values():
        for prefix in family.unroutable:
            flow = Flow(own.POLICY, family.to(prefix), own.ENTERING_ROUTER.onward, priority=Priority.OVERRIDE)
            yield users_of(own.PLUGIN).gets(flow)


@app(Tunnel)
def claim_traffic(view: View, tunnel: Tunnel) -> Iterator[Parcel]:
    routing, router = nodes_routing(tunnel.router_id), tunnel.router_key
    yield routing.gets(
        *own.ENTERING_ROUTER.divert(Match(router=router, from_outside=False)),
        *own.FROM_OUTSIDE.divert(Match(router=router, from_outside=True)),
        Flow(own.SCREEN, Match(target=tunnel.port_key), own.FROM_OUTSIDE.onward, priority=Priority.OVERRIDE),
    )
    steer = *assign(exit=tunnel.port_key), Resubmit(own.STEER)
    for local, peer in tunnel.pairs:
        rivals = view.all(_BY_PAIR, (tunnel.router_id, local, peer))
        if min(rivals, key=lambda each: each.precedence).id == tunnel.id:
            fate = steer if tunnel.enabled else Drop(VpnReason.VPN_DISABLED)
            yield routing.gets(
                Flow(own.POLICY, between(local, peer, router=router), fate, priority=_priority(peer)),
                Flow(own.SCREEN, between(peer, local, router=router), Drop(VpnReason.VPN_NOT_ENCRYPTED)),
            )


@app(Tunnel)
def spare_own_subnets(view: View, tunnel: Tunnel) -> Iterator[Parcel]:
    """Those that a peer's CIDR covers are routed as ever."""
    peers = [ip_network(each) for each in tunnel.peer_cidrs]
    for port in view.all(PORTS_BY_ROUTER, tunnel.router_id):
        for cidr in {each.cidr for each in port.addresses if each.subnet_id and port.role is Role.INTERFACE}:
            if any(ip_network(cidr).network_address in peer for peer in peers):
                match, priority = (
                    family_of(cidr).to(cidr, router=port.router_key),
                    _priority(cidr, connected=True),
                )
                flow = Flow(own.POLICY, match, own.ENTERING_ROUTER.onward, priority=priority)
                yield nodes_routing(tunnel.router_id).gets(flow)
