"""Which policy governs a port, and the flows and meters that hold it to that."""

from collections.abc import Iterator
from typing import NamedTuple

from baryon_plugins.qos.flows import tables as q
from baryon_plugins.qos.flows.limits import limits_of, mark_of, takes_networks_policy
from baryon_plugins.qos.model import (
    EGRESS,
    INGRESS,
    Binding,
    EffectivePolicy,
    FloatingIpBinding,
    GatewayBinding,
    NetworkBinding,
    PortBinding,
)
from controller.model.derived import Policed
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.placement import Attachment, Lease
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.actions import Drop, Police, Resubmit, assign
from controller.pipeline.audience import Claim, Parcel, Pool, lease_id, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import FORWARDINGS
from controller.pipeline.program import View, app, rule
from controller.pipeline.stages import Stage
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, IPV6


class _Way(NamedTuple):
    """Where a port's traffic is taken aside."""

    stage: Stage
    match: Match
    priority: int = Priority.NORMAL


def _bindings(view: View, attachment: Attachment) -> Iterator[Binding | None]:
    """The most specific first."""
    role = role_of(attachment.device_owner)
    if role is Role.INTERFACE:
        return
    if role:
        model = GatewayBinding if role is Role.GATEWAY else FloatingIpBinding
        yield view.get(model, view.need(Port, attachment.id).device_id)
    yield view.get(PortBinding, attachment.id)
    if takes_networks_policy(attachment.device_owner):
        yield view.get(NetworkBinding, attachment.network_id)


@rule(EffectivePolicy, Attachment)
def effective_policy(view: View, port_id: str) -> EffectivePolicy | None:
    attachment = view.need(Attachment, port_id)
    for binding in _bindings(view, attachment):
        if binding and binding.qos_policy_id:
            return EffectivePolicy(
                id=port_id,
                policy_id=binding.qos_policy_id,
                node_id=attachment.node_id,
                key=view.need(Port, port_id).key,
                mtu=view.need(Network, attachment.network_id).mtu,
            )
    return None


@rule(Policed, EffectivePolicy)
def keep_on_node(view: View, port_id: str) -> Policed:
    return Policed(id=view.need(EffectivePolicy, port_id).id)


@app(EffectivePolicy)
def limit_rates(view: View, effective: EffectivePolicy) -> Iterator[Parcel]:
    here = node(effective.node_id)
    for limit in limits_of(view, effective):
        owner = limit.owner(effective)
        yield here.gets(Claim(Pool.METER, owner))
        if lease := view.get(Lease, lease_id(effective.node_id, Pool.METER, owner)):
            meter = limit.meter(lease.number)
            match = Match(guest=effective.key, qos_ingress=limit.direction == INGRESS)
            yield here.gets(meter, Flow(limit.table, match, Police(meter.number)))


@app(EffectivePolicy)
def mark_packets(view: View, effective: EffectivePolicy) -> Iterator[Parcel]:
    if (mark := mark_of(view, effective)) is not None:
        for eth_type in (IPV4, IPV6):
            match = Match(guest=effective.key, qos_ingress=False, eth_type=eth_type)
            yield node(effective.node_id).gets(Flow(q.MARK, match, assign(dscp=mark, marked=True)))


@app(EffectivePolicy)
def divert_traffic(view: View, effective: EffectivePolicy) -> Iterator[Parcel]:
    """Only in a direction that has a rule."""
    port, here = view.need(Port, effective.id), node(effective.node_id)
    limits = list(limits_of(view, effective))
    directions, ways = {limit.direction for limit in limits}, []
    if EGRESS in directions or mark_of(view, effective) is not None:
        ways += [(EGRESS, way) for way in _egress(view, port)]
    if INGRESS in directions:
        ways += [(INGRESS, way) for way in _ingress(port)]
    metered = all(
        view.get(Lease, lease_id(effective.node_id, Pool.METER, each.owner(effective))) for each in limits
    )
    for direction, (stage, match, priority) in ways:
        whose = assign(guest=port.key, qos_ingress=direction == INGRESS)
        police = *whose, *map(Resubmit, (q.PACKETS, q.BITS, q.MARK)), stage.onward
        actions = police if metered else (Drop(q.Stopped.QOS_NO_METER),)
        yield here.gets(*stage.divert(match), Flow(stage.table, match, actions, priority=priority))


def _egress(view: View, port: Port) -> Iterator[_Way]:
    role = role_of(port.device_owner)
    if role is None:
        yield _Way(q.SENT, Match(source=port.key))
    elif role is Role.FLOATING and view.find(FORWARDINGS, port.device_id):
        # The replies of a port forwarding leave by the gateway's port, whose own rules they outrank.
        floating = view.need(FloatingIp, port.device_id)
        gateway = view.need(Port, view.need(Router, floating.router_id or "").gw_port_id or "")
        match = Match(exit=gateway.key, eth_type=IPV4, ipv4_src=floating.floating_ip_address)
        yield _Way(q.ROUTED_OUT, match, Priority.EXCEPTION)
    else:
        yield _Way(q.ROUTED_OUT, Match(exit=port.key))


def _ingress(port: Port) -> Iterator[_Way]:
    """A flood is spared: a meter that dropped one port's copy would drop the later ports' too."""
    if role_of(port.device_owner):
        for eth_type in (IPV4, IPV6):  # a router that lost ARP replies would lose its way out
            yield _Way(q.DELIVERED, Match(target=port.key, eth_type=eth_type))
    elif port.filtered:
        yield _Way(q.ADMITTED, Match(guest=port.key, arriving=True, flooded=False))
    else:
        yield _Way(q.DELIVERED, Match(target=port.key))
