"""Broadcast, multicast and unknown unicast on br-int.

Ports without port security get all of it. The others get what every guest needs, what their rules allow
without conntrack, and unicast to the MAC of an allowed address pair.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from controller.apps.switching.flows import tables as own
from controller.model.derived import Cloud, LivePort, LocalVlan
from controller.model.network import Network
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Drop, Output, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.filters import READ_ACL_FIELDS, begin, under_tag
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import LIVE_PORTS
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority, Table
from controller.pipeline.traffic import ALWAYS_IN, ETH_TYPES
from controller.pipeline.values import MULTICAST, UNKNOWN

# Keeps a flow far below OpenFlow's 64 KiB.
LIST_LENGTH = 500
FIRST_LIST = 0

_Copy = Sequence[Action]


def _start(table: Table) -> _Copy:
    return (*assign(flood_list=FIRST_LIST), Resubmit(table))


@app(Cloud)
def flood(view: View, cloud: Cloud) -> Iterator[Parcel]:
    to_ports = _start(own.FLOOD_PORTS)
    yield EVERY_NODE.gets(
        Flow(own.FLOOD, Match(from_uplink=True), to_ports),
        Flow(own.FLOOD, Match(from_uplink=False), to_ports, assign(target=UNKNOWN), Resubmit(t.UPLINK)),
        Flow(own.FLOOD_PORTS, Match(from_uplink=True), Drop(Reason.NOT_HERE), priority=Priority.FALLBACK),
    )
    for kind in ALWAYS_IN:
        match = Match(eth_dst=MULTICAST, **kind)
        yield EVERY_NODE.gets(
            Flow(own.FLOOD_SECURED, match, _start(own.FLOOD_ALWAYS), priority=Priority.EXCEPTION)
        )
    for eth_type in ETH_TYPES.values():
        prepare = *begin(arriving=True, flooded=True), *READ_ACL_FIELDS
        match = Match(eth_dst=MULTICAST, eth_type=eth_type)
        yield EVERY_NODE.gets(Flow(own.FLOOD_SECURED, match, prepare, _start(own.FLOOD_BY_RULES)))


@app(LocalVlan, about=lambda local: local.network_id)
def flood_ports(view: View, local: LocalVlan) -> Iterator[Parcel]:
    network = view.need(Network, local.network_id)
    ports = sorted(view.all(LIVE_PORTS, (local.node_id, network.id)), key=attrgetter("ofport", "vlan"))
    secured = [port for port in ports if view.need(Port, port.id).filtered]
    plain = [_copy_to(port) for port in ports if not view.need(Port, port.id).filtered]
    by_rules = [
        under_tag(port, *assign(guest=port.key, outlet=port.ofport), Resubmit(t.RULES)) for port in secured
    ]
    yield node(local.node_id).gets(
        *_lists(own.FLOOD_PORTS, network, [*plain, [Resubmit(own.FLOOD_SECURED)]] if secured else plain),
        *_lists(own.FLOOD_ALWAYS, network, [_copy_to(port) for port in secured]),
        *_lists(own.FLOOD_BY_RULES, network, by_rules),
        *_to_pairs(view, network, secured),
    )


def _copy_to(port: LivePort) -> _Copy:
    if port.shares_interface:
        return *assign(guest=port.key), Resubmit(own.FLOOD_SHARED)
    return [Output(port.ofport)]


def _lists(table: Table, network: Network, copies: Sequence[_Copy]) -> Iterator[Flow]:
    """Each list leads to the next."""
    for number, start in enumerate(range(0, len(copies), LIST_LENGTH), FIRST_LIST):
        end = start + LIST_LENGTH
        onward = (*assign(flood_list=number + 1), Resubmit(table)) if end < len(copies) else ()
        yield Flow(table, Match(network=network.key, flood_list=number), *copies[start:end], onward)


def _to_pairs(view: View, network: Network, secured: list[LivePort]) -> Iterator[Flow]:
    """Until one of the ports that may use a MAC has spoken, each of them is offered its frames."""
    holders: dict[str, list[_Copy]] = defaultdict(list)
    for live in secured:
        for mac in view.need(Port, live.id).paired_macs:
            holders[mac].append((*assign(target=live.key), Resubmit(t.DELIVER)))
    for mac, copies in holders.items():
        yield Flow(own.FLOOD_SECURED, Match(network=network.key, eth_dst=mac), *copies)
