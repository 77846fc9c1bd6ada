"""Sends the controller the taps' copies that logs ask for.

On each node a project has one meter for accepted connections and one for drops, so a scan hides no login.
"""

from collections.abc import Iterator

from controller.apps.flowlog.model import ACCEPT, DROP, Log
from controller.model.declaration import KINDS
from controller.model.derived import Cloud
from controller.model.placement import Lease
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline.actions import Resubmit, ToController, assign
from controller.pipeline.audience import LEASED_METERS, Claim, Meter, Parcel, Pool, lease_id, node, users_of
from controller.pipeline.fields import Masked
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import CopyReason
from controller.pipeline.program import Index, View, app
from controller.pipeline.table import Bridge, Priority, declare
from controller.pipeline.taps import FILTERS, TAPPING, Filter, TapEvent
from controller.pipeline.traffic import ETH_TYPES
from controller.pipeline.values import LATER_FRAGMENT, TCP, ct_state

# For a second, and at once: on one node, and on all of a project's together.
RATE, _RATE_IN_ALL = 100, 800
_LEASES = Index(Lease, lambda lease: [lease.owner] if lease.pool == Pool.METER else [])
TAP_EVENTS = {ACCEPT: TapEvent.ALLOWED, DROP: TapEvent.DROPPED}
_TCP_ACK = Masked(0x10, 0x10)
_USERS = users_of("flowlog")

# fmt: off
LOGGED_PORTS = declare(
    Bridge.INTEGRATION, 208, "logged_ports",
    "Look-up: send the copy if a log asks, through its project's meter",
    matches="guest tap_event tap_filter", sets="packet_in", plugin="flowlog")
# fmt: on


class Logged(CopyReason):
    FLOW_LOG = 45


def meter_owner(project_id: str, event: str) -> str:
    return f"{project_id}/flow-log/{event}"


def filter_of(log: Log) -> Filter | None:
    """None if its plugin is off."""
    return next((each for each in FILTERS.values() if KINDS[each.group].singular == log.resource_type), None)


@app(Cloud)
def choose_copies(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """Without conntrack, only TCP shows which packet starts a connection. Floods are tapped for captures."""
    allowed, untracked, onward = TapEvent.ALLOWED, ct_state(tracked=False), Resubmit(LOGGED_PORTS)
    yield _USERS.gets(
        TAPPING,
        Flow(t.FLOW_LOG, Match(tap_event=TapEvent.DROPPED, flooded=False), onward),
        Flow(t.FLOW_LOG, Match(tap_event=allowed, ct_state=ct_state(tracked=True, new=True)), onward),
        Flow(t.FLOW_LOG, Match(tap_event=allowed, ct_state=untracked), onward),
    )
    for eth_type in ETH_TYPES.values():
        for later in (
            Match(ct_state=untracked, ip_proto=TCP, tcp_flags=_TCP_ACK),
            Match(fragment=LATER_FRAGMENT),
        ):
            match = Match(tap_event=allowed, eth_type=eth_type, **later)
            yield _USERS.gets(Flow(t.FLOW_LOG, match, priority=Priority.EXCEPTION))


def _ports(view: View, log: Log, by: Filter) -> list[Port]:
    """A shared group's log leaves out the ports of those that it is shared with."""
    group = view.need(by.group, log.resource_id) if log.resource_id else None
    if log.target_id:
        port = view.need(Port, log.target_id)
        return [port] if group is None or by.joins(group, port) else []
    return [view.need(Port, each) for each in by.ports(view, (group or log).project_id, log.resource_id)]


def _rate(view: View, owner: str) -> int:
    """It halves as the nodes double, so that one more node seldom changes the others' meters."""
    nodes = len(view.find(_LEASES, owner))
    return max(1, min(RATE, _RATE_IN_ALL >> (nodes - 1).bit_length()))


@app(Log)
def log_ports(view: View, log: Log) -> Iterator[Parcel]:
    if not log.events or (by := filter_of(log)) is None:
        return
    keys: dict[tuple[str, str], list[int]] = {}
    for port in _ports(view, log, by):
        if node_id := by.node(view, port.id):
            keys.setdefault((node_id, port.project_id), []).append(port.key)
    for (node_id, project_id), here in keys.items():
        for event in log.events:
            yield node(node_id).gets(_USERS, Claim(Pool.METER, owner := meter_owner(project_id, event)))
            if lease := view.get(Lease, lease_id(node_id, Pool.METER, owner)):
                meter = Meter(LEASED_METERS + lease.number, _rate(view, owner), burst=RATE)
                send = *assign(packet_in=Logged.FLOW_LOG), ToController(meter.number)
                copies = Match(tap_event=TAP_EVENTS[event], tap_filter=by.number)
                yield node(node_id).gets(
                    meter, *(Flow(LOGGED_PORTS, Match(copies, guest=key), send) for key in here)
                )
