"""Which policy governs a port, and the flows and meters that hold it to that."""

from collections.abc import Iterator

from baryon_plugins.qos.apps import tables as q
from baryon_plugins.qos.apps.limits import limits_of, mark_of
from baryon_plugins.qos.model import (
    EGRESS,
    INGRESS,
    Binding,
    FloatingIpBinding,
    GatewayBinding,
    Governed,
    NetworkBinding,
    PortBinding,
)
from controller.apps.routing.indexes import FORWARDINGS
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.placement import Attachment, Lease
from controller.model.port import TRUSTED_OWNER_PREFIX, Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.actions import Jump, Police, assign
from controller.pipeline.audience import Claim, Item, Parcel, Pool, lease_id, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app, rule
from controller.pipeline.stages import Stage
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, IPV6


def _bindings(view: View, attachment: Attachment) -> Iterator[Binding | None]:
    """The most specific first. A network's policy spares its own services, such as DHCP."""
    role = role_of(attachment.device_owner)
    if role is Role.INTERFACE:
        return
    if role:
        model = GatewayBinding if role is Role.GATEWAY else FloatingIpBinding
        yield view.get(model, view.need(Port, attachment.id).device_id)
    yield view.get(PortBinding, attachment.id)
    if role or not attachment.device_owner.startswith(TRUSTED_OWNER_PREFIX):
        yield view.get(NetworkBinding, attachment.network_id)


@rule(Governed, Attachment)
def govern(view: View, port_id: str) -> Governed | None:
    attachment = view.need(Attachment, port_id)
    for binding in _bindings(view, attachment):
        if binding and binding.qos_policy_id:
            return Governed(
                id=port_id,
                policy_id=binding.qos_policy_id,
                node_id=attachment.node_id,
                key=view.need(Port, port_id).key,
                mtu=view.need(Network, attachment.network_id).mtu,
            )
    return None


@app(Governed)
def limit_rates(view: View, governed: Governed) -> Iterator[Parcel]:
    here = node(governed.node_id)
    for limit in limits_of(view, governed):
        owner = limit.owner(governed)
        yield here.gets(Claim(Pool.METER, owner))
        if lease := view.get(Lease, lease_id(governed.node_id, Pool.METER, owner)):
            meter = limit.meter(lease.number)
            match = Match(guest=governed.key, qos_ingress=limit.direction == INGRESS)
            yield here.gets(meter, Flow(limit.table, match, Police(meter.number)))


@app(Governed)
def mark_packets(view: View, governed: Governed) -> Iterator[Parcel]:
    if (mark := mark_of(view, governed)) is not None:
        for eth_type in (IPV4, IPV6):
            match = Match(guest=governed.key, qos_ingress=False, eth_type=eth_type)
            yield node(governed.node_id).gets(Flow(q.MARK, match, assign(dscp=mark)))


@app(Governed)
def divert_traffic(view: View, governed: Governed) -> Iterator[Parcel]:
    """Only in a direction that has a rule."""
    port, here = view.need(Port, governed.id), node(governed.node_id)
    directions = {limit.direction for limit in limits_of(view, governed)}
    if EGRESS in directions or mark_of(view, governed) is not None:
        yield here.gets(*_egress(view, port))
    if INGRESS in directions:
        yield here.gets(*_ingress(port))


def _egress(view: View, port: Port) -> Iterator[Item]:
    role = role_of(port.device_owner)
    if role is None:
        yield from _through(q.SENT, Match(source=port.key), port, EGRESS)
    elif role is Role.FLOATING and view.find(FORWARDINGS, port.device_id):
        # The replies of a port forwarding leave by the gateway's port, whose own rules they outrank.
        floating = view.need(FloatingIp, port.device_id)
        gateway = view.need(Port, view.need(Router, floating.router_id or "").gw_port_id or "")
        match = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=floating.floating_ip_address)
        yield from _through(q.ROUTED_OUT, match, port, EGRESS, Priority.EXCEPTION)
    else:
        yield from _through(q.ROUTED_OUT, Match(exit=port.key), port, EGRESS)


def _ingress(port: Port) -> Iterator[Item]:
    """A flood is spared: a meter that dropped one port's copy would drop the later ports' too."""
    if role_of(port.device_owner):
        for eth_type in (IPV4, IPV6):  # a router that lost ARP replies would lose its way out
            yield from _through(q.DELIVERED, Match(target=port.key, eth_type=eth_type), port, INGRESS)
    elif port.filtered:
        yield from _through(q.ADMITTED, Match(guest=port.key, arriving=True, flooded=False), port, INGRESS)
    else:
        yield from _through(q.DELIVERED, Match(target=port.key), port, INGRESS)


def _through(
    stage: Stage, match: Match, port: Port, direction: str, priority: int = Priority.NORMAL
) -> Iterator[Item]:
    whose = assign(guest=port.key, qos_ingress=direction == INGRESS)
    yield from stage.divert(match)
    yield Flow(
        stage.table, match, whose, map(Jump, (q.PACKETS, q.BITS, q.MARK)), stage.onward, priority=priority
    )
