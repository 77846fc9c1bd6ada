"""Wins back the recirculations that routers' firewalls cost on the longest path.

NAT recirculates so that later tables see the new address. Where another recirculation is sure to come before
any table reads it, the router translates without one.
"""

from collections.abc import Iterator

from baryon_plugins.firewall.flows.routers import zone_of
from baryon_plugins.firewall.flows.tables import NAT_OUT, TRANSLATING
from baryon_plugins.firewall.model import FirewallRouter
from controller.model.placement import Attachment
from controller.model.router_port import Role, RouterPort
from controller.pipeline.audience import Parcel, node
from controller.pipeline.conntrack import NatShortcut
from controller.pipeline.flow import Match
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.values import IPV4

_NODES_THAT_CHECK = Index(FirewallRouter, lambda each: [each.node_id], lambda each: each.node_id)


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


@rule(NatShortcut, FirewallRouter)
def shorten_nat(view: View, router_id: str) -> NatShortcut:
    zone = zone_of(view, view.need(FirewallRouter, router_id))
    return NatShortcut(id=router_id, table=NAT_OUT, zone_between=zone)
