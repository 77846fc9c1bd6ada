"""A service's port. It lives on its router's gateway node, so nothing unencrypted crosses the wire outside.

One interface carries both sides. A frame that the namespace addresses to its own MAC is for the router.
"""

from collections.abc import Iterator
from functools import partial

from baryon_plugins.vpn.flows import tables as own
from baryon_plugins.vpn.flows.daemon import DAEMON, router_addresses
from baryon_plugins.vpn.flows.tables import VpnReason
from baryon_plugins.vpn.flows.tunnels import TUNNELS_BY_SERVICE, Tunnel, between, into_router
from baryon_plugins.vpn.model import OWNER, VPNService
from controller.apps.routing.families import V4, family_of
from controller.model.derived import Cloud, LivePort, LocalVlan, Verdict, Zone
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Switch
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.shim import Namespace, NamespaceState
from controller.pipeline import tables as t
from controller.pipeline import values as v
from controller.pipeline.actions import Drop, FindLive, Output, Resubmit, assign
from controller.pipeline.audience import Parcel, Pool, lease_id, node, nodes_routing, users_of
from controller.pipeline.binding import Binder, attached
from controller.pipeline.fields import MAC
from controller.pipeline.flow import Flow, Match
from controller.pipeline.health import is_dead
from controller.pipeline.ports import newest_interface, why_closed
from controller.pipeline.program import View, app
from controller.pipeline.shims import has_live_shim
from controller.pipeline.table import Priority
from controller.pipeline.traffic import MLD, NEIGHBOUR_DISCOVERY, Kind

_ESP = 50


class ServicePortBinder(Binder):
    def takes(self, port: Port) -> bool:
        return port.device_owner == OWNER

    def attach(self, view: View, port: Port) -> Attachment | None:
        return attached(port, view.need(Namespace, port.id).node_id)

    def open(self, view: View, port: Port, node_id: str) -> LivePort | None:
        interface = newest_interface(view, port.id, node_id)
        if interface is None or why_closed(view, port, node_id):
            return None
        view.need(LocalVlan, lease_id(node_id, Pool.VLAN, port.network_id))
        zone = view.need(Zone, lease_id(node_id, Pool.ZONE, port.id)).number
        return LivePort(
            id=port.id,
            key=port.key,
            ofport=interface.ofport,
            zone=zone,
            node_id=node_id,
            network_id=port.network_id,
        )

    def verdict(self, view: View, port: Port) -> Verdict | None:
        """Only admins see the port, so this names the node, which its service's reason does not."""
        verdict = partial(Verdict, id=port.id, model=Port)
        if (attachment := view.get(Attachment, port.id)) is None:
            return verdict(status=DOWN, reason="its router has no gateway node")
        name = view.need(Node, node_id := attachment.node_id).name
        if is_dead(view, node_id):
            return verdict(status=DOWN, reason=f"{name} does not answer")
        if not has_live_shim(view, node_id):
            return verdict(status=ERROR, reason=f"{name} has no shim that answers")
        if (state := view.get(NamespaceState, port.id)) and state.problem:
            return verdict(status=ERROR, reason=f"{name}: its shim says: {state.problem}")
        view.need(Switch, node_id)
        if view.get(LivePort, port.id):
            return verdict(status=ACTIVE, node_id=node_id)
        return verdict(status=DOWN, reason=why_closed(view, port, node_id) or "its node is not ready for it")


def _own_traffic(port: Port) -> Iterator[Kind]:
    """Not ICMP's errors, which would quote what a tunnel has carried."""
    for address in (fixed.ip_address for fixed in port.fixed_ips):
        family = family_of(address)
        sent: Kind = {"eth_type": family.eth_type, family.source.name: address}
        yield from (sent | {"ip_proto": protocol} for protocol in (_ESP, v.UDP))
        yield sent | {"ip_proto": family.icmp, family.icmp_type.name: family.echo_reply}
        yield sent | {"fragment": v.LATER_FRAGMENT}
        if family is V4:
            yield {"eth_type": v.ARP, "arp_spa": address}
    yield from (*NEIGHBOUR_DISCOVERY, *MLD)


@app(Cloud)
def guard_services(view: View, cloud: Cloud) -> Iterator[Parcel]:
    yield users_of(own.PLUGIN).gets(
        Flow(own.FENCE, Match(mac=v.NO_PORT), Drop(VpnReason.VPN_FENCED)),
        Flow(own.INGRESS, Match(eth_type=v.ARP), own.TO_SERVICE.onward),
        Flow(own.INGRESS, Match(eth_type=v.IPV6, ipv6_dst=v.LINK_LOCAL), own.TO_SERVICE.onward),
    )


@app(VPNService)
def guard_port(view: View, service: VPNService) -> Iterator[Parcel]:
    port = view.need(Port, service.port_id or "")
    here = node(view.need(Attachment, port.id).node_id)
    # A gateway that is cut off must not answer beside its successor.
    fence = FindLive((v.PASS_PORT, *v.BFD_PORTS), MAC), Resubmit(own.FENCE)
    for_router = Match(source=port.key, eth_dst=port.mac_address)
    yield here.gets(
        *own.FROM_SERVICE.divert(Match(source=port.key)),
        *own.TO_SERVICE.divert(Match(target=port.key)),
        Flow(own.EGRESS, for_router, Resubmit(own.DECRYPTED), priority=Priority.OVERRIDE),
        *(Flow(own.EGRESS, Match(kind, source=port.key), fence) for kind in _own_traffic(port)),
    )
    for address in (fixed.ip_address for fixed in port.fixed_ips):
        yield here.gets(
            Flow(own.INGRESS, family_of(address).to(address, target=port.key), own.TO_SERVICE.onward)
        )


@app(VPNService)
def steer(view: View, service: VPNService) -> Iterator[Parcel]:
    """Whether a tunnel is up is left to the namespace, so that one can come up with no controller."""
    if not view.find(TUNNELS_BY_SERVICE, service.id):
        return
    port = view.need(Port, service.port_id or "")
    here, match = node(view.need(Attachment, port.id).node_id), Match(exit=port.key)
    yield nodes_routing(service.router_id).gets(Flow(own.STEER, match, Resubmit(t.UPLINK)))
    live, state = view.get(LivePort, port.id), view.get(NamespaceState, port.id)
    has_failed = state and state.problem and not any(section == DAEMON for section, _, _ in state.statuses)
    if live is None or has_failed:
        yield here.gets(Flow(own.STEER, match, Drop(VpnReason.VPN_NOT_RUNNING), priority=Priority.DETAIL))
        return
    # By `next_hop`, for the sake of its stages: firewalls and metering.
    onward = *assign(to_outside=True, eth_dst=port.mac_address), Resubmit(t.NEXT_HOP)
    yield here.gets(
        Flow(own.STEER, match, onward, priority=Priority.EXCEPTION),
        Flow(t.NEXT_HOP, match, Output(live.ofport)),
    )


@app(Tunnel)
def admit_decrypted(view: View, tunnel: Tunnel) -> Iterator[Parcel]:
    """And the namespace's ICMP errors, which come from the router's own addresses."""
    if not tunnel.enabled:
        return
    here = node(view.need(Attachment, view.need(VPNService, tunnel.service_id).port_id or "").node_id)
    sent = partial(between, source=tunnel.port_key)
    matches = [sent(peer, local) for local, peer in tunnel.pairs]
    for local, address in router_addresses(view, tunnel).items():
        matches.append(sent(address, local, ip_proto=family_of(local).icmp))
    onward = into_router(tunnel.router_key, tunnel.port_key)
    yield here.gets(*(Flow(own.DECRYPTED, match, onward) for match in matches))
