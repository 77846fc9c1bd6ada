"""What the switch keeps from haproxy: clients outside `allowed_cidrs`, and all that is disabled.

An haproxy that has been replaced goes on serving its open connections, so only flows can end them.
"""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from controller.apps.loadbalancer.flows.backends import Vip
from controller.apps.loadbalancer.flows.tables import Unserved
from controller.apps.loadbalancer.flows.tree import BACKEND_PORTS, MONITORS
from controller.apps.loadbalancer.model import Listener, LoadBalancer, Member, Pool
from controller.apps.routing.families import family_of
from controller.model.derived import LivePort
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop
from controller.pipeline.audience import Parcel, node
from controller.pipeline.filters import to_guest
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ETH_TYPES, Kind
from controller.pipeline.values import TCP

_MEMBERS_AT = Index(
    Member,
    lambda member: [
        (member.loadbalancer_id, member.monitor_address or member.address),
        (member.loadbalancer_id, member.address),
    ],
)


def _in_flows(view: View, listener: Listener) -> bool:
    return bool((vip := view.get(Vip, listener.loadbalancer_id)) and listener.id in vip.listener_ids)


@app(Listener)
def admit_clients(view: View, listener: Listener) -> Iterator[Parcel]:
    """haproxy checks too, but only after the handshake. It covers the moment before these flows are in."""
    if not listener.allowed_cidrs or _in_flows(view, listener):
        return
    balancer = view.need(LoadBalancer, listener.loadbalancer_id)
    port = view.need(LivePort, balancer.vip_port_id)
    here = node(port.node_id)
    service = {"target": port.key, "ip_proto": TCP, "tcp_dst": listener.protocol_port}
    for version in balancer.ip_versions:
        anyone = Match(eth_type=ETH_TYPES[version], **service)
        yield here.gets(Flow(t.DELIVER, anyone, Drop(Unserved.CLIENT_NOT_ALLOWED), priority=Priority.DETAIL))
    for cidr in listener.allowed_cidrs:
        version = ip_network(cidr).version
        client = Match(eth_type=ETH_TYPES[version], **service, **{f"ipv{version}_src": cidr})
        yield here.gets(Flow(t.DELIVER, client, to_guest(view, port), priority=Priority.EXCEPTION))


@app(Listener)
def stop_listener(view: View, listener: Listener) -> Iterator[Parcel]:
    balancer, number = view.need(LoadBalancer, listener.loadbalancer_id), listener.protocol_port
    if not ((balancer.admin_state_up and listener.admin_state_up) or _in_flows(view, listener)):
        for version in balancer.ip_versions:
            yield _stop(view, balancer.vip_port_id, version, {"tcp_dst": number}, {"tcp_src": number})


@app(Member)
def stop_member(view: View, member: Member) -> Iterator[Parcel]:
    """Unless another of its load balancer's members is served, or checked, at the same address and port."""

    def is_enabled(each: Member) -> bool:
        return each.admin_state_up and view.need(Pool, each.pool_id).admin_state_up

    if is_enabled(member) or view.need(Pool, member.pool_id).protocol == "UDP":
        return
    address, number = member.address, member.protocol_port
    for other in filter(is_enabled, view.all(_MEMBERS_AT, (member.loadbalancer_id, address))):
        checked = other.monitor_address or other.address, other.monitor_port or other.protocol_port
        if view.need(Pool, other.pool_id).protocol == "UDP" and not _is_checked_by_tcp(view, other):
            continue
        if (address, number) in ((other.address, other.protocol_port), checked):
            return
    version = ip_address(address).version
    arriving: Kind = {f"ipv{version}_src": address, "tcp_src": number}
    leaving: Kind = {f"ipv{version}_dst": address, "tcp_dst": number}
    balancer = view.need(LoadBalancer, member.loadbalancer_id)
    for port_id in (balancer.vip_port_id, *view.find(BACKEND_PORTS, balancer.id)):
        if view.get(LivePort, port_id):
            yield _stop(view, port_id, version, arriving, leaving)


def _is_checked_by_tcp(view: View, member: Member) -> bool:
    monitors = view.all(MONITORS, member.loadbalancer_id)
    return any(each.pool_id == member.pool_id and each.type != "UDP-CONNECT" for each in monitors)


@app(LoadBalancer)
def guard_backend_ports(view: View, balancer: LoadBalancer) -> Iterator[Parcel]:
    """The namespace would take a packet for the VIP on any interface, past the VIP's security groups."""
    for port_id in view.find(BACKEND_PORTS, balancer.id):
        if (port := view.get(LivePort, port_id)) is None:
            continue
        for address in balancer.addresses:
            match = family_of(address).to(address, target=port.key)
            drop = Flow(t.DELIVER, match, Drop(Unserved.VIP_ELSEWHERE), priority=Priority.VETO)
            yield node(port.node_id).gets(drop)


def _stop(view: View, port_id: str, version: int, arriving: Kind, leaving: Kind) -> Parcel:
    port, drop = view.need(LivePort, port_id), Drop(Unserved.BALANCER_DISABLED)
    tcp = {"eth_type": ETH_TYPES[version], "ip_proto": TCP}
    return node(port.node_id).gets(
        Flow(t.DELIVER, Match(target=port.key, **tcp, **arriving), drop, priority=Priority.OVERRIDE),
        Flow(t.CLASSIFY, Match(in_port=port.ofport, **tcp, **leaving), drop, priority=Priority.OVERRIDE),
    )
