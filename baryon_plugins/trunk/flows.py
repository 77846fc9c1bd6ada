"""The switching tables serve a port that shares an interface like any other. These say which ports do."""

from collections.abc import Iterator

from baryon_plugins.trunk.model import DEGRADED, FailedSubport, Trunk, TrunkPort, TrunkVerdict, parent_is
from controller.model.derived import LivePort, Subinterface, Verdict
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import ACTIVE
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import DropReason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.ports import newest_interface
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.table import Priority
from controller.pipeline.values import ANY_TAG

_FAILED = Index(FailedSubport, lambda each: [each.trunk_id])


class Stopped(DropReason):
    UNKNOWN_TAG = "its VLAN tag is that of no subport of its trunk"


@rule(Subinterface, TrunkPort)
def share_parent(view: View, port_id: str) -> Subinterface:
    member = view.need(TrunkPort, port_id)
    return Subinterface(
        id=port_id, parent_id=view.need(Trunk, member.trunk_id or "").port_id, vlan=member.vlan
    )


@app(Trunk)
def refuse_other_tags(view: View, trunk: Trunk) -> Iterator[Parcel]:
    node_id = view.need(Attachment, trunk.port_id).node_id
    if interface := newest_interface(view, trunk.port_id, node_id):
        match = Match(in_port=interface.ofport, vlan=ANY_TAG)
        # Above what the interface drops as a plain port's.
        yield node(node_id).gets(
            Flow(t.CLASSIFY, match, Drop(Stopped.UNKNOWN_TAG), priority=Priority.FALLBACK + 2)
        )


@rule(FailedSubport, TrunkPort)
def find_failure(view: View, port_id: str) -> FailedSubport | None:
    member = view.need(TrunkPort, port_id)
    if not member.vlan or view.get(LivePort, port_id):
        return None
    port = view.need(Port, port_id)
    if not (port.admin_state_up and view.need(Network, port.network_id).admin_state_up):
        return None
    return FailedSubport(id=port_id, trunk_id=member.trunk_id or "")


@rule(Verdict, Trunk)
def trunk_verdict(view: View, trunk_id: str) -> Verdict:
    parent = view.need(Verdict, view.need(Trunk, trunk_id).port_id)
    status, reason = ACTIVE, ""
    if parent.status != ACTIVE:
        status, reason = parent.status, parent_is(parent.status)
    elif failed := view.find(_FAILED, trunk_id):
        status, reason = DEGRADED, f"its node cannot carry {len(failed)} of its subports, such as {failed[0]}"
    return TrunkVerdict(id=trunk_id, model=Trunk, status=status, reason=reason, node_id=parent.node_id)
