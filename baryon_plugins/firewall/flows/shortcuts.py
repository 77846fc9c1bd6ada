"""Wins back the recirculations that routers' firewalls cost on the longest path.

NAT recirculates so that later tables see the new address. Where another recirculation is sure to come before
any table reads it, a twin of the core's flow translates without one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from baryon_plugins.firewall.flows.routers import zone_of
from baryon_plugins.firewall.flows.tables import NAT_OUT, TRANSLATING
from baryon_plugins.firewall.model import Checkpoint
from controller.apps.routing.flows import floating, gateways
from controller.model.floatingip import FloatingIp
from controller.model.placement import Attachment
from controller.model.port_forwarding import PortForwarding
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Ct, Resubmit
from controller.pipeline.audience import Parcel, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app
from controller.pipeline.values import IPV4

_NODES_THAT_CHECK = Index(Checkpoint, lambda each: [each.node_id], lambda each: each.node_id)


@app(RouterPort)
def expect_nat(view: View, port: RouterPort) -> Iterator[Parcel]:
    """A packet for a gateway's or a floating address recirculates as it enters that router."""
    if port.role is Role.INTERFACE or not (address := port.address(4)):
        return
    for node_id in view.find(_NODES_THAT_CHECK, view.need(Attachment, port.id).node_id):
        match = Match(
            vetted=True,
            network=port.network_key,
            mac=port.mac_address,
            eth_type=IPV4,
            ipv4_dst=address.ip_address,
        )
        yield node(node_id).gets(*TRANSLATING.divert(match))


@app(RouterPort)
def shorten_source_nat(view: View, port: RouterPort) -> Iterator[Parcel]:
    checkpoint = view.need(Checkpoint, port.router_id)
    yield from _twins(view, checkpoint, gateways.translate_source.function(view, port))


@app(FloatingIp)
def shorten_floating(view: View, address: FloatingIp) -> Iterator[Parcel]:
    checkpoint = view.need(Checkpoint, address.router_id or "")
    yield from _twins(view, checkpoint, floating.translate_floating.function(view, address))


@app(PortForwarding, about=lambda forwarding: forwarding.floatingip_id)
def shorten_forwarding(view: View, forwarding: PortForwarding) -> Iterator[Parcel]:
    checkpoint = view.need(Checkpoint, view.need(FloatingIp, forwarding.floatingip_id).router_id or "")
    yield from _twins(view, checkpoint, floating.return_forwarded.function(view, forwarding))


def _twins(view: View, checkpoint: Checkpoint, parcels: Iterable[Parcel]) -> Iterator[Parcel]:
    here = node(checkpoint.node_id)
    for flow in (item for parcel in parcels for item in parcel.items if isinstance(item, Flow)):
        track = flow.actions[-1]
        if flow.table is t.NAT_OUT and isinstance(track, Ct) and track.table and track.nat:
            translate, onward = replace(track, table=None), Resubmit(track.table)
            # The next NAT step may be in the same zone, which conntrack skips unless another lies between.
            apart = Ct(zone_of(view, checkpoint))
            yield here.gets(Flow(NAT_OUT, flow.match, translate, apart, onward, priority=flow.priority))
