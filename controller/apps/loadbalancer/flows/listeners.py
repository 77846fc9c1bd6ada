"""What the switch keeps from a load balancer: clients outside `allowed_cidrs`, and all that is disabled.

An haproxy that has been replaced goes on serving its open connections, so only flows can end them.
"""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from controller.apps.loadbalancer.model import Listener, LoadBalancer, Member, Pool
from controller.model.derived import LivePort
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import DropReason
from controller.pipeline.filters import to_guest
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ETH_TYPES, Kind
from controller.pipeline.values import TCP


class Unserved(DropReason):
    CLIENT_NOT_ALLOWED = "its source is not among the allowed_cidrs of the load balancer's listener"
    BALANCER_DISABLED = "its load balancer, or the listener, pool or member that it uses, is disabled"


_MEMBERS_AT = Index(
    Member,
    lambda member: [
        (member.loadbalancer_id, member.monitor_address or member.address),
        (member.loadbalancer_id, member.address),
    ],
)


@app(Listener)
def admit_clients(view: View, listener: Listener) -> Iterator[Parcel]:
    """haproxy checks too, but only after the handshake. It covers the moment before these flows are in."""
    if not listener.allowed_cidrs:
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
    if not (balancer.admin_state_up and listener.admin_state_up):
        for version in balancer.ip_versions:
            yield _stop(view, balancer, version, arriving={"tcp_dst": number}, leaving={"tcp_src": number})


@app(Member)
def stop_member(view: View, member: Member) -> Iterator[Parcel]:
    """Unless another of its load balancer's members is served, or checked, at the same address and port."""

    def is_enabled(each: Member) -> bool:
        return each.admin_state_up and view.need(Pool, each.pool_id).admin_state_up

    if is_enabled(member):
        return
    address, number = member.address, member.protocol_port
    for other in filter(is_enabled, view.all(_MEMBERS_AT, (member.loadbalancer_id, address))):
        checked = other.monitor_address or other.address, other.monitor_port or other.protocol_port
        if (address, number) in ((other.address, other.protocol_port), checked):
            return
    version = ip_address(address).version
    arriving: Kind = {f"ipv{version}_src": address, "tcp_src": number}
    leaving: Kind = {f"ipv{version}_dst": address, "tcp_dst": number}
    yield _stop(view, view.need(LoadBalancer, member.loadbalancer_id), version, arriving, leaving)


def _stop(view: View, balancer: LoadBalancer, version: int, arriving: Kind, leaving: Kind) -> Parcel:
    port, drop = view.need(LivePort, balancer.vip_port_id), Drop(Unserved.BALANCER_DISABLED)
    tcp = {"eth_type": ETH_TYPES[version], "ip_proto": TCP}
    return node(port.node_id).gets(
        Flow(t.DELIVER, Match(target=port.key, **tcp, **arriving), drop, priority=Priority.OVERRIDE),
        Flow(t.CLASSIFY, Match(in_port=port.ofport, **tcp, **leaving), drop, priority=Priority.OVERRIDE),
    )
