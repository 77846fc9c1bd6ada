"""Answer ARP for fixed addresses on the asker's node, so that the request never floods."""

from collections.abc import Iterator

from controller.model.derived import Cloud, LivePort
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router_port import role_of
from controller.pipeline import tables as t
from controller.pipeline.actions import BACK, Copy, Output, Resubmit, assign, load_address
from controller.pipeline.audience import EVERY_NODE, Parcel, node, nodes_on
from controller.pipeline.fields import ADDRESS, ARP_SHA, ARP_SPA, ARP_THA, ARP_TPA, ETH_DST, ETH_SRC, MAC
from controller.pipeline.flow import Flow, Match
from controller.pipeline.ports import is_movable
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import ARP, ARP_REPLY, ARP_REQUEST, MULTICAST, NO_PORT, UNKNOWN


@app(Cloud)
def answer(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """A unicast request checks that its owner is alive, so the owner answers that one."""
    yield EVERY_NODE.gets(
        Flow(
            t.ARP_RESPONDER,
            Match(eth_dst=MULTICAST, eth_type=ARP, arp_op=ARP_REQUEST, from_uplink=False),
            assign(mac=UNKNOWN),
            load_address(ARP_TPA),
            Resubmit(t.NEIGHBOUR),
            Resubmit(t.ARP_REPLY),
        ),
        Flow(t.ARP_REPLY, Match(mac=UNKNOWN), Resubmit(t.SWITCH), priority=Priority.EXCEPTION),
        Flow(
            t.ARP_REPLY,
            Match(eth_type=ARP),
            (Copy(ETH_SRC, ETH_DST), Copy(MAC, ETH_SRC)),
            (Copy(ARP_SHA, ARP_THA), Copy(MAC, ARP_SHA)),
            (Copy(ARP_SPA, ARP_TPA), Copy(ADDRESS, ARP_SPA)),
            assign(arp_op=ARP_REPLY),
            Resubmit(t.ANSWER),
        ),
        Flow(t.ANSWER, Match(from_uplink=False), Output(BACK)),
        Flow(
            t.ANSWER,
            Match(from_uplink=True),
            assign(from_uplink=False, arrival_port=NO_PORT),
            Resubmit(t.UPLINK),
        ),
    )


@app(Attachment)
def list_addresses(view: View, attachment: Attachment) -> Iterator[Parcel]:
    """A guest that may take another MAC answers for itself. Routers use the port's until they hear of one."""
    port, network = view.need(Port, attachment.id), view.need(Network, attachment.network_id)
    if role_of(port.device_owner) or not port.admin_state_up:
        return
    table = t.LEARNED_NEIGHBOUR if port.may_change_mac else t.NEIGHBOUR
    priority = Priority.FALLBACK if port.may_change_mac else Priority.NORMAL
    for fixed in port.fixed_ips:
        if not port.trusted and is_movable(view, network.id, fixed.ip_address):
            continue
        match = Match(network=network.key, address=fixed.ip_address)
        yield nodes_on(network.id).gets(Flow(table, match, assign(mac=port.mac_address), priority=priority))


@app(LivePort)
def let_owner_announce(view: View, live: LivePort) -> Iterator[Parcel]:
    """A guest that asks for its own address announces it or looks for a rival. An answer would be one."""
    here = node(live.node_id)
    for address in view.need(Port, live.id).ipv4_addresses:
        match = Match(source=live.key, eth_type=ARP, arp_tpa=address)
        yield here.gets(Flow(t.ARP_RESPONDER, match, Resubmit(t.SWITCH), priority=Priority.EXCEPTION))
