"""A flood on a tunnelled network is copied to each other node with a port there.

The nodes are in lists, each of which leads to the next. All nodes share a list's flow, but for those in it,
which leave themselves out. So a node that joins a large network changes just one list.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from controller.apps.switching.flows import tables as own
from controller.apps.switching.flows.flooding import FIRST_LIST
from controller.apps.switching.flows.tunnels import tunnel_network
from controller.model.derived import LocalVlan
from controller.model.network import Network
from controller.model.node import Node
from controller.model.record import Record
from controller.pipeline.actions import Action, OutputTo, Resubmit, assign
from controller.pipeline.audience import Audience, Parcel, node
from controller.pipeline.fields import FLOOD_LIST, SOURCE
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import NODES_WITH_PORTS
from controller.pipeline.program import View, app, rule
from controller.pipeline.table import Priority

PEERS_A_LIST = 200


class PeerList(NamedTuple):
    number: int
    next_number: int | None
    # By node, the actions that send it a copy.
    sends: dict[str, tuple[Action, ...]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Endpoints(Record):
    """The nodes with a port on the tunnelled network of this id."""

    key: int
    lists: tuple[PeerList, ...]


def _flooders(network_id: str) -> Audience:
    """The nodes that need any list that they are not in."""
    return Audience("flood", network_id)


@lru_cache(maxsize=1 << 14)
def _send_to(tunnel_ip: str) -> tuple[Action, ...]:
    return *assign(tunnel_dst=tunnel_ip), OutputTo(SOURCE)


def _split(peers: list[str], number: int = FIRST_LIST, bit: int = 0) -> Iterator[tuple[int, list[str]]]:
    """A list that is too long is halved by one more bit of a hash, so no other list's nodes move."""
    if len(peers) <= PEERS_A_LIST or bit == FLOOD_LIST.bits:
        yield number, peers
        return
    for half in (0, 1):
        part = [peer for peer in peers if crc32(peer.encode()) >> bit & 1 == half]
        yield from _split(part, number | half << bit, bit + 1)


@rule(Endpoints, Network)
def gather_endpoints(view: View, network_id: str) -> Endpoints:
    """Once for the network, so that each of its nodes does not read all the others."""
    network = tunnel_network(view, network_id)
    parts = dict(_split(view.find(NODES_WITH_PORTS, network_id)))
    lists = (
        PeerList(number, after, {peer: _send_to(view.need(Node, peer).tunnel_ip) for peer in parts[number]})
        for number, after in zip(parts, [*parts, None][1:], strict=True)
    )
    return Endpoints(id=network_id, key=network.key, lists=tuple(lists))


def _flood(endpoints: Endpoints, peers: PeerList, sends: Iterable[Iterable[Action]], priority: int) -> Flow:
    # The next list comes first: a switch looks in no more tables once a packet has 64 kB of actions.
    after = peers.next_number
    rest = () if after is None else (*assign(flood_list=after), Resubmit(own.FLOOD_ENDPOINTS))
    match = Match(network=endpoints.key, flood_list=peers.number)
    return Flow(own.FLOOD_ENDPOINTS, match, rest, *sends, priority=priority)


@app(Endpoints)
def flood_endpoints(view: View, endpoints: Endpoints) -> Iterator[Parcel]:
    for peers in endpoints.lists:
        if (flow := _flood(endpoints, peers, peers.sends.values(), Priority.NORMAL)).actions:
            yield _flooders(endpoints.id).gets(flow)


@app(LocalVlan, about=lambda local: local.network_id)
def flood_others(view: View, local: LocalVlan) -> Iterator[Parcel]:
    endpoints, here = view.need(Endpoints, local.network_id), node(local.node_id)
    peers = next((each for each in endpoints.lists if local.node_id in each.sends), None)
    if is_shared := peers is None or len(endpoints.lists) > 1:
        yield here.gets(_flooders(local.network_id))
    if peers and (is_shared or len(peers.sends) > 1):
        others = [send for peer, send in peers.sends.items() if peer != local.node_id]
        yield here.gets(_flood(endpoints, peers, others, Priority.DETAIL))
