"""A listener with `allowed_cidrs` is silent to everyone else, as if behind a security group."""

from collections.abc import Iterator
from ipaddress import ip_network

from controller.apps.security.traffic import ETH_TYPES
from controller.model.derived import LivePort
from controller.model.load_balancer import Listener, LoadBalancer
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Output
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import TCP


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
        yield here.gets(Flow(t.DELIVER, anyone, Drop(Reason.CLIENT_NOT_ALLOWED), priority=Priority.DETAIL))
    for cidr in listener.allowed_cidrs:
        version = ip_network(cidr).version
        client = Match(eth_type=ETH_TYPES[version], **service, **{f"ipv{version}_src": cidr})
        yield here.gets(Flow(t.DELIVER, client, Output(port.ofport), priority=Priority.EXCEPTION))
