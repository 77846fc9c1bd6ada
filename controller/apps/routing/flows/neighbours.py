"""Next hops that no port owns: asking for them, using them, and noticing when they change."""

from collections.abc import Iterator

from controller.apps.routing.flows import tables as own
from controller.model.derived import Cloud
from controller.model.network import Network
from controller.model.placement import Neighbour
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline.actions import Copy, Drop, Resubmit, assign, load_address
from controller.pipeline.addresses import link_local
from controller.pipeline.audience import EVERY_NODE, Parcel, nodes_on
from controller.pipeline.drops import Reason
from controller.pipeline.fields import ARP_SHA, ARP_SPA, ETH_SRC, MAC, ND_TARGET
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import ROLES_BY_NETWORK
from controller.pipeline.packet_ins import Discovery, packet_in
from controller.pipeline.program import View, app, rule
from controller.pipeline.table import Priority
from controller.pipeline.values import ARP, ARP_REPLY, ICMPV6, IPV6, NEIGHBOUR_ADVERTISEMENT, UNKNOWN


@rule(Neighbour, Neighbour)
def keep_while_routed(view: View, neighbour_id: str) -> Neighbour | None:
    neighbour = view.need(Neighbour, neighbour_id)
    return neighbour if view.find(ROLES_BY_NETWORK, neighbour.network_id) else None


@app(Cloud)
def find_neighbours(view: View, cloud: Cloud) -> Iterator[Parcel]:
    advertisement = Match(eth_type=IPV6, ip_proto=ICMPV6, icmpv6_type=NEIGHBOUR_ADVERTISEMENT, icmpv6_code=0)
    carry_on = (Resubmit(own.WATCH_NEIGHBOUR), Copy(ETH_SRC, MAC), Resubmit(t.FDB), Resubmit(t.LEARN_SOURCE))
    heard, first = packet_in(Discovery.NEIGHBOUR_HEARD), Priority.OVERRIDE
    unknown = (*packet_in(Discovery.UNKNOWN_NEIGHBOUR), Drop(Reason.UNKNOWN_NEIGHBOUR))
    yield EVERY_NODE.gets(
        Flow(t.NAT_OUT, Match(mac=UNKNOWN), unknown, priority=first),
        Flow(t.ROUTER_IN, Match(eth_type=ARP, arp_op=ARP_REPLY), heard, priority=first),
        Flow(t.ROUTER_IN, advertisement, heard, priority=first),
    )
    for claim, address, mac in ((Match(eth_type=ARP), ARP_SPA, ARP_SHA), (advertisement, ND_TARGET, ETH_SRC)):
        read = *load_address(address), Copy(mac, MAC)
        yield EVERY_NODE.gets(Flow(t.FIND_SOURCE, claim, read, carry_on, priority=first))


@app(Neighbour)
def list_neighbour(view: View, neighbour: Neighbour) -> Iterator[Parcel]:
    """The controller hears of it again only when another MAC claims the address."""
    network = view.need(Network, neighbour.network_id)
    claimed = Match(network=network.key, address=neighbour.ip_address)
    unchanged = Match(network=network.key, address=neighbour.ip_address, mac=neighbour.mac_address)
    yield nodes_on(network.id).gets(
        Flow(t.LEARNED_NEIGHBOUR, claimed, assign(mac=neighbour.mac_address)),
        Flow(own.WATCH_NEIGHBOUR, claimed, packet_in(Discovery.NEIGHBOUR_HEARD)),
        Flow(own.WATCH_NEIGHBOUR, unchanged, priority=Priority.EXCEPTION),
    )


def watch_claims(port: Port) -> Iterator[Flow]:
    """The controller hears what a guest without port security claims, unless its port has just that."""
    if not port.may_change_mac:
        return
    heard = packet_in(Discovery.NEIGHBOUR_HEARD)
    yield Flow(own.WATCH_NEIGHBOUR, Match(source=port.key), heard, priority=Priority.FALLBACK)
    for address in (link_local(port.mac_address), *(fixed.ip_address for fixed in port.fixed_ips)):
        usual = Match(source=port.key, address=address, mac=port.mac_address)
        yield Flow(own.WATCH_NEIGHBOUR, usual, priority=Priority.FALLBACK + 1)
