"""Sends the controller a captured port's frames, each once, where its fate is known.

Its filters' taps show what they drop and what they hand the instance. These stages show the rest.
"""

from collections.abc import Iterator

from controller.model.derived import LivePort
from controller.model.network import Network
from controller.model.placement import Attachment, Lease
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, ToController, assign
from controller.pipeline.audience import LEASED_METERS, Claim, Meter, Parcel, Pool, lease_id, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import CopyReason
from controller.pipeline.program import Index, View, app
from controller.pipeline.stages import FROM_GUEST, LAST_ORDER, TO_GUEST, Stage, stage
from controller.pipeline.table import Bridge, Priority, Table, declare
from controller.pipeline.taps import TAPPING, Captured, TapEvent, report
from controller.pipeline.traffic import ALWAYS_IN
from controller.pipeline.values import MULTICAST

# For a second, and at once.
RATE = 200
_ON_NETWORK = Index(Captured, lambda each: [each.network_id])


class Capturing(CopyReason):
    CAPTURE = 46


def _stage(
    number: int, name: str, purpose: str, matches: str, before: Table, order: int = LAST_ORDER
) -> Stage:
    table = declare(
        Bridge.INTEGRATION, number, name, purpose, matches=matches, miss=before.name, plugin="capture"
    )
    return stage(table, before=before, order=order)


SENT = _stage(85, "capture_sent", "Report what a port's filters have let out", "source", FROM_GUEST, order=0)
ANSWERED = _stage(86, "capture_answered", "Report the switch's own answer to a port", "source", t.ANSWER)
DELIVERED = _stage(87, "capture_delivered", "Report what reaches an open port", "target", TO_GUEST)
FLOODED = _stage(
    88, "capture_flooded", "Report a broadcast or multicast for each port that gets it without a rule",
    "network eth_type ipv4_dst ipv6_src ipv6_dst ttl ip_proto udp_src udp_dst icmpv6_type", t.SWITCH,
)  # fmt: skip


def meter_lease(view: View, port_id: str) -> Lease | None:
    live = view.get(LivePort, port_id)
    return view.get(Lease, lease_id(live.node_id, Pool.METER, _meter_owner(port_id))) if live else None


def _meter_owner(port_id: str) -> str:
    return f"{port_id}/capture"


def _passed(live: LivePort, *, arriving: bool) -> Action:
    return report(TapEvent.PASSED, guest=live.key, arriving=arriving)


@app(Captured)
def claim_meter(view: View, captured: Captured) -> Iterator[Parcel]:
    yield node(view.need(Attachment, captured.id).node_id).gets(Claim(Pool.METER, _meter_owner(captured.id)))


@app(Captured)
def send_copies(view: View, captured: Captured) -> Iterator[Parcel]:
    live = view.need(LivePort, captured.id)
    here = node(live.node_id)
    if lease := meter_lease(view, live.id):
        meter = Meter(LEASED_METERS + lease.number, RATE, burst=RATE)
        send = *assign(packet_in=Capturing.CAPTURE), ToController(meter.number)
        # A flood is offered to its sender too, and then not sent there.
        own_flood = Match(guest=live.key, source=live.key, arriving=True, eth_dst=MULTICAST)
        yield here.gets(
            TAPPING,
            meter,
            Flow(t.CAPTURE, own_flood, priority=Priority.EXCEPTION),
            Flow(t.CAPTURE, Match(guest=live.key, tap_event=TapEvent.PASSED), send),
            Flow(t.CAPTURE, Match(guest=live.key, tap_event=TapEvent.DROPPED), send),
        )


@app(Captured)
def report_unicast(view: View, captured: Captured) -> Iterator[Parcel]:
    live = view.need(LivePort, captured.id)
    sent, arrived = _passed(live, arriving=False), _passed(live, arriving=True)
    here, own = node(live.node_id), Match(source=live.key)
    for each, passed in ((SENT, sent), (ANSWERED, arrived)):
        yield here.gets(
            *each.divert(Match(own, from_uplink=False)), Flow(each.table, own, passed, each.onward)
        )
    if not view.need(Port, live.id).filtered:
        match = Match(target=live.key)
        yield here.gets(*DELIVERED.divert(match), Flow(DELIVERED.table, match, arrived, DELIVERED.onward))


@app(Captured)
def report_floods(view: View, captured: Captured) -> Iterator[Parcel]:
    """Never unicast that is flooded for want of a known port: it may be anyone's.

    The network's captured ports on one node share these flows.
    """
    node_id, key = view.need(LivePort, captured.id).node_id, view.need(Network, captured.network_id).key
    lives = (view.get(LivePort, each) for each in view.find(_ON_NETWORK, captured.network_id))
    ports = [live for live in lives if live and live.node_id == node_id]
    to_all = [_passed(live, arriving=True) for live in ports]
    to_open = [_passed(live, arriving=True) for live in ports if not view.need(Port, live.id).filtered]
    yield node(node_id).gets(
        *FLOODED.divert(Match(network=key, eth_dst=MULTICAST)),
        Flow(FLOODED.table, Match(network=key), to_open, FLOODED.onward),
        *(
            Flow(
                FLOODED.table, Match(network=key, **kind), to_all, FLOODED.onward, priority=Priority.EXCEPTION
            )
            for kind in ALWAYS_IN
        ),
    )
