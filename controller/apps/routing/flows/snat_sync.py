"""Keeps a router's source-NAT connections in its standbys' conntrack too.

The active node tunnels copies of a connection's packets to them: those that open and close it, and a metered
sample of the rest. A standby commits a copy with the router's own translation, which keeps the source port.

That is wrong for a connection whose port was taken, and `ct` cannot be given a port from a register. So such
a connection is reported to the controller, once, which has the standbys commit it with the port that it got.
Only these flows read a port, so the others cost the datapath no flow for each connection.

Copies may be lost or overtaken. A standby that cannot follow a connection reports it, and is told likewise.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import partial

from controller.apps.routing.flows.gateways import gateway_zone
from controller.apps.routing.flows.tables import SNAT_SYNC
from controller.model.derived import Cloud
from controller.model.gateway import GatewayGroup
from controller.model.node import Node
from controller.model.router import Router
from controller.model.router_port import RouterPort
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline.actions import (
    Action,
    Clone,
    Copy,
    Ct,
    CtClear,
    Nat,
    Output,
    Police,
    Resubmit,
    ToController,
    assign,
    load_address,
)
from controller.pipeline.audience import LEASED_METERS, Audience, Meter, Parcel, node
from controller.pipeline.fields import Masked, Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import PacketInReason
from controller.pipeline.program import View, app
from controller.pipeline.table import Bridge, Priority, declare
from controller.pipeline.values import IPV4, NO_FRAGMENT, SYNC_PORT, TCP, UDP, ct_state

# For each router. A report's meter has its zone's number, and a sample's lies above the leased ones.
_SAMPLE_KBITS, _SAMPLE_BURST = 8000, 16000
_REPORT_RATE, _REPORT_BURST = 200, 1000
_SAMPLE_METERS = 2 * LEASED_METERS
FIN, SYN, RST, ACK = 1, 2, 4, 16
_SYNCING = Audience("snat sync", "")


class Sync(PacketInReason):
    """`address` and `service` hold the instance's end of the connection."""

    SNAT_CONNECTION = 20
    SNAT_MISSED = 21


class Mark(IntEnum):
    """In `ct_mark`. A port forwarding's is odd."""

    UNCHECKED = 0
    # Only this tells the entry from none: the kernel shows no translation before the first reply.
    # On a standby, it lasts until the SYN-ACK.
    CHECKING = 8
    # It has kept its source port.
    OPENING = 2
    OPEN = 6
    OTHER_PORT = 4


class Kind(IntEnum):
    """In a copy's `eth_dst`. Its `eth_src` is the key of the router's gateway port."""

    OUTBOUND = 0x0E0000000001
    INBOUND = OUTBOUND + 1
    # It only keeps an entry from expiring.
    REFRESH = OUTBOUND + 2
    # From outside, and of no connection that the active node knows.
    QUERY = OUTBOUND + 3
    # On a standby: its entry is to be deleted.
    STALE = OUTBOUND + 4
    # Outbound, and it ends a handshake or a connection: the entry must have had its SYN-ACK.
    CHECKPOINT = OUTBOUND + 5


_UNSURE = Masked(Mark.UNCHECKED, ~Mark.CHECKING & 0xFFFFFFFF)
_SAME_PORT = Masked(Mark.OPENING, ~Mark.OTHER_PORT & 0xFFFFFFFF)
_PAST_OPENING = Masked(Mark.OTHER_PORT, ~Mark.OPENING & 0xFFFFFFFF)

_table = partial(declare, Bridge.INTEGRATION)
# fmt: off
CHECK_PORT = _table(
    134, "snat_check_port", "Mark and copy a new connection if source NAT has kept its port",
    matches="eth_type ip_proto ct_state ct_mark", sets="eth_dst ipv4_src ipv4_dst udp_src udp_dst service",
    leads_to="snat_send snat_found")
SAMPLE = _table(
    135, "snat_sample", "Look-up: the meter for a router's copies",
    matches="zone")
SEND = _table(
    136, "snat_send", "Tunnel the copy to the router's other gateway nodes",
    matches="zone", sets="eth_src tunnel_dst")
REPORT = _table(
    137, "snat_report", "Tell the controller of a connection that no copy can make",
    matches="zone eth_dst eth_type ip_proto ct_state",
    sets="source target router address service packet_in ipv4_src")
RECEIVE = _table(
    138, "snat_receive", "On a standby: pass a copy through its router's conntrack zone",
    matches="eth_src eth_dst eth_type ip_proto tcp_flags", sets="zone ipv4_dst", leads_to="snat_found")
FOUND = _table(
    139, "snat_found", "Commit a copy, report an entry that was asked for or missed, and delete a stale one",
    matches="zone eth_dst eth_type ip_proto tcp_flags ct_state ct_mark", sets="eth_dst",
    leads_to="snat_found snat_report")
# fmt: on

_RESTORE_SOURCE = Copy(f.CT_IPV4_SRC, f.IPV4_SRC)


def _flag(flag: int) -> Masked:
    return Masked(flag, flag)


def _marking(mark: Mark) -> Ct:
    return Ct(f.ZONE, commit=True, mark=mark, on_copy=True)


def _send(kind: Kind, *first: Action, sampled: bool = False) -> tuple[Action, ...]:
    return *([Resubmit(SAMPLE)] if sampled else ()), *first, *assign(eth_dst=kind), Resubmit(SEND)


def _sync(priority: int, *actions: Action, **match: Value) -> Flow:
    whole = Match(eth_type=IPV4, fragment=NO_FRAGMENT, **match)
    return Flow(SNAT_SYNC, whole, Clone(actions), priority=priority)


def _choose_copies() -> Iterator[Flow]:
    out = ct_state(tracked=True, invalid=False, source_nat=True)
    back = ct_state(tracked=True, destination_nat=True)
    leaving = partial(ct_state, tracked=True, invalid=False, related=False, reply=False, source_nat=True)
    first = partial(_sync, Priority.EXCEPTION, to_translate=True)
    # With its translated port, the packet finds its own entry only if that port is the same.
    check = *load_address(f.IPV4_SRC), _RESTORE_SOURCE, CtClear(), Ct(f.ZONE, CHECK_PORT, nat=Nat())
    for protocol in TCP, UDP:
        opening: dict[str, Value] = {"ip_proto": protocol, "ct_state": leaving(new=True), "ct_mark": _UNSURE}
        yield first(_marking(Mark.CHECKING), *check, **opening)
    answered: dict[str, Value] = {
        "ip_proto": TCP,
        "ct_state": leaving(new=False),
        "tcp_flags": Masked(0, SYN),
    }
    checkpoint = _send(Kind.CHECKPOINT, _RESTORE_SOURCE)
    yield first(_marking(Mark.OPEN), *checkpoint, **answered, ct_mark=Mark.OPENING)
    yield first(_marking(Mark.OTHER_PORT), Resubmit(REPORT), **answered, ct_mark=_UNSURE)

    for state, kind, restore in (out, Kind.OUTBOUND, [_RESTORE_SOURCE]), (back, Kind.INBOUND, []):
        for protocol in TCP, UDP:
            sample = _send(kind, *restore, sampled=True)
            yield _sync(Priority.NORMAL, *sample, ip_proto=protocol, ct_state=state, ct_mark=_SAME_PORT)
        for rank, flag in enumerate((SYN, FIN, RST)):
            flagged = partial(
                _sync, Priority.DETAIL + rank, ip_proto=TCP, tcp_flags=_flag(flag), ct_state=state
            )
            closes = kind is Kind.OUTBOUND and flag != SYN
            yield flagged(*(checkpoint if closes else _send(kind, *restore)), ct_mark=_SAME_PORT)
            if flag != SYN:
                yield flagged(Resubmit(REPORT), ct_mark=Mark.OTHER_PORT)
    refresh = _send(Kind.REFRESH, _RESTORE_SOURCE, Copy(f.CT_TP_SRC, f.UDP_SRC), sampled=True)
    yield _sync(Priority.NORMAL, *refresh, ip_proto=UDP, ct_state=out, ct_mark=Mark.OTHER_PORT)

    # A node that has just returned has missed the connections that have been quiet since.
    unknown = ct_state(tracked=True, new=True, source_nat=False, destination_nat=False)
    query = partial(_sync, Priority.FALLBACK, *_send(Kind.QUERY, sampled=True), ct_state=unknown)
    yield query(to_translate=False, ip_proto=UDP)
    yield query(to_translate=False, ip_proto=TCP, tcp_flags=Masked(ACK, SYN | RST | ACK))


def _check_port() -> Iterator[Flow]:
    match = Match(eth_type=IPV4, ct_state=ct_state(tracked=True, invalid=False), ct_mark=Mark.CHECKING)
    yield Flow(CHECK_PORT, match, _marking(Mark.OPENING), _send(Kind.OUTBOUND, _RESTORE_SOURCE))
    # TCP is reported at its next packet. UDP may have none, so this one is turned round to find its entry.
    turn_round = (
        *(Copy(f.IPV4_DST, f.IPV4_SRC), Copy(f.ADDRESS, f.IPV4_DST)),
        *(Copy(f.UDP_SRC, f.SERVICE), Copy(f.UDP_DST, f.UDP_SRC), Copy(f.SERVICE, f.UDP_DST)),
    )
    lookup = *assign(eth_dst=Kind.QUERY), CtClear(), Ct(f.ZONE, FOUND)
    yield Flow(CHECK_PORT, Match(eth_type=IPV4, ip_proto=UDP), turn_round, lookup, priority=Priority.FALLBACK)


def _act_on_entry() -> Iterator[Flow]:
    asked = partial(Match, eth_dst=Kind.QUERY, eth_type=IPV4)
    reply = ct_state(tracked=True, invalid=False, reply=True)
    yield Flow(
        FOUND,
        asked(ip_proto=UDP, ct_state=reply, ct_mark=_UNSURE),
        _marking(Mark.OTHER_PORT),
        Resubmit(REPORT),
    )
    for mark in Mark.OPENING, _PAST_OPENING:
        yield Flow(FOUND, asked(ct_state=reply, ct_mark=mark), Resubmit(REPORT))
    # The userspace conntrack calls a connection established without its SYN-ACK, so the mark must tell.
    syn_ack = Match(eth_dst=Kind.INBOUND, eth_type=IPV4, ip_proto=TCP, tcp_flags=_flag(SYN))
    yield Flow(FOUND, Match(syn_ack, ct_state=reply, ct_mark=Mark.CHECKING), _marking(Mark.OPENING))
    # Such an entry keeps its mark until it is replaced, so that an end before then is reported too.
    yield Flow(FOUND, Match(eth_dst=Kind.OUTBOUND, ct_mark=Mark.CHECKING))
    yield Flow(FOUND, Match(eth_dst=Kind.CHECKPOINT, ct_mark=Mark.CHECKING), Resubmit(REPORT))
    invalid = ct_state(tracked=True, invalid=True)
    yield Flow(FOUND, Match(eth_dst=Kind.CHECKPOINT, ct_state=invalid), Resubmit(REPORT))
    # A handshake shows that the entry is an earlier connection's. An end that conntrack refuses leaves one.
    answer = partial(Match, eth_dst=Kind.INBOUND, eth_type=IPV4, ip_proto=TCP, ct_mark=_PAST_OPENING)
    # A switch lets no flow commit that matches an invalid packet, so another flow does.
    stale = *assign(eth_dst=Kind.STALE), Resubmit(FOUND)
    yield Flow(FOUND, answer(tcp_flags=_flag(SYN)), stale)
    for rank, flag in enumerate((FIN, RST)):
        yield Flow(
            FOUND, answer(tcp_flags=_flag(flag), ct_state=invalid), stale, priority=Priority.DETAIL + rank
        )
    yield Flow(FOUND, Match(eth_dst=Kind.STALE, eth_type=IPV4), Ct(f.ZONE, commit=True, force=True))


@app(Cloud)
def sync_connections(view: View, cloud: Cloud) -> Iterator[Parcel]:
    yield _SYNCING.gets(*_choose_copies(), *_check_port(), *_act_on_entry())


@app(GatewayGroup)
def sync_router(view: View, group: GatewayGroup) -> Iterator[Parcel]:
    """Every node of the group gets both sides, so a move changes none of these flows."""
    port = view.need(RouterPort, group.id)
    if not (address := port.address(4)) or not view.need(Router, port.router_id).enable_snat:
        return
    nodes = [view.need(Node, each) for each in group.node_ids]
    for here in nodes:
        zone = gateway_zone(view, port, here.id).number
        others = [each.tunnel_ip for each in nodes if each is not here]
        yield node(here.id).gets(
            _SYNCING, *_sending(port, zone, others), *_receiving(port, zone, address.ip_address, others)
        )


def _sending(port: RouterPort, zone: int, others: list[str]) -> Iterator[Flow | Meter]:
    yield Meter(_SAMPLE_METERS + zone, _SAMPLE_KBITS, _SAMPLE_BURST, kilobits=True)
    yield Flow(SAMPLE, Match(zone=zone), Police(_SAMPLE_METERS + zone))
    outputs = [action for each in others for action in (*assign(tunnel_dst=each), Output(SYNC_PORT))]
    yield Flow(SEND, Match(zone=zone), assign(eth_src=port.key), outputs)
    yield Meter(zone, _REPORT_RATE, _REPORT_BURST)
    yield Flow(
        REPORT,
        Match(zone=zone, eth_type=IPV4, ct_state=ct_state(tracked=True, invalid=False)),
        assign(source=0, target=port.key, router=port.router_key, packet_in=Sync.SNAT_CONNECTION),
        load_address(f.CT_IPV4_SRC),
        Copy(f.CT_TP_SRC, f.SERVICE),
        ToController(zone),
    )


def _receiving(port: RouterPort, zone: int, address: str, others: list[str]) -> Iterator[Flow]:
    """Copies arrive by the sender's BFD port."""
    for each in others:
        copies = Match(tunnel_src=each, eth_dst=Masked(Kind.OUTBOUND & ~7, (1 << f.MAC_BITS) - 8))
        yield Flow(t.CLASSIFY, copies, Resubmit(RECEIVE), priority=Priority.OVERRIDE)
    ours = partial(Match, eth_src=port.key, eth_type=IPV4)
    commit = partial(Ct, zone, commit=True, nat=Nat(source=address))
    opening = ours(eth_dst=Kind.OUTBOUND, ip_proto=TCP, tcp_flags=_flag(SYN))
    yield Flow(RECEIVE, opening, commit(mark=Mark.CHECKING), priority=Priority.EXCEPTION)
    for kind in Kind.OUTBOUND, Kind.CHECKPOINT:
        yield Flow(RECEIVE, ours(eth_dst=kind), assign(zone=zone), Ct(zone, FOUND))
        followed = Match(zone=zone, eth_dst=kind, eth_type=IPV4)
        yield Flow(FOUND, followed, commit(mark=Mark.OPEN), priority=Priority.FALLBACK)
    yield Flow(
        REPORT,
        Match(zone=zone, eth_dst=Kind.CHECKPOINT, eth_type=IPV4, ip_proto=TCP),
        assign(source=0, target=port.key, router=port.router_key, packet_in=Sync.SNAT_MISSED),
        load_address(f.IPV4_SRC),
        Copy(f.TCP_SRC, f.SERVICE),
        assign(ipv4_src=address),
        ToController(zone),
        priority=Priority.DETAIL,
    )
    yield Flow(RECEIVE, ours(eth_dst=Kind.REFRESH), Ct(zone))
    look_up = *assign(zone=zone, ipv4_dst=address), Ct(zone, FOUND)
    yield Flow(RECEIVE, ours(), look_up, priority=Priority.FALLBACK)
