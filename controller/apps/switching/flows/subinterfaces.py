"""Ports that share one interface, each under its tag.

A switch sends no frame back by the port that it came from. So their frames take `SHARED_PORT` for their
`in_port`, and these flows do by `source` what the switch does by that.
"""

from collections.abc import Iterator

from controller.apps.switching.flows import tables as own
from controller.model.derived import Cloud, LivePort, Subinterface
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Output
from controller.pipeline.audience import Audience, Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.filters import under_tag
from controller.pipeline.flow import Flow, Match
from controller.pipeline.ports import way_in
from controller.pipeline.program import View, app
from controller.pipeline.stages import ABOVE_STAGES
from controller.pipeline.table import Priority
from controller.pipeline.values import ANY_TAG, SHARED_PORT, TAG_TYPES, UNTAGGED

# The nodes that take tagged frames from some instance.
TAKING_TAGS = Audience("tags", "")


@app(Cloud)
def contain_tags(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """A tag that got further would lead into another VLAN, on a shared interface or a physical network.

    By default a switch reads one tag, and shows a second as the frame's type.
    """
    drop = Drop(Reason.TAGGED_FRAME)
    yield TAKING_TAGS.gets(
        Flow(t.SWITCH, Match(vlan=ANY_TAG), drop, priority=Priority.VETO),
        Flow(t.ROUTER_IN, Match(vlan=ANY_TAG), drop, priority=ABOVE_STAGES),
        *(
            Flow(t.FIND_SOURCE, Match(vlan=UNTAGGED, eth_type=each), drop, priority=ABOVE_STAGES)
            for each in TAG_TYPES
        ),
    )


def share_interface(port: LivePort) -> Iterator[Flow]:
    output, own_frames = under_tag(port, Output(port.ofport)), Match(in_port=SHARED_PORT, source=port.key)
    yield Flow(t.ANSWER, Match(source=port.key, from_uplink=False), output, priority=Priority.EXCEPTION)
    yield Flow(t.DELIVER, Match(own_frames, target=port.key), priority=Priority.VETO)
    yield Flow(own.FLOOD_SHARED, Match(guest=port.key), output)
    yield Flow(own.FLOOD_SHARED, Match(own_frames, guest=port.key), priority=Priority.EXCEPTION)
    flooded = Match(own_frames, guest=port.key, arriving=True, flooded=True)
    yield Flow(t.ALLOWED, flooded, priority=ABOVE_STAGES)


@app(Subinterface)
def guard_tag(view: View, sub: Subinterface) -> Iterator[Parcel]:
    """Name the reason for what a closed one sends and is sent."""
    node_id = view.need(Attachment, sub.id).node_id
    if not sub.vlan:
        yield node(node_id).gets(TAKING_TAGS)
    elif not view.get(LivePort, sub.id) and (way := way_in(view, sub.id, node_id)):
        drop = Drop(Reason.PORT_CLOSED)
        yield node(node_id).gets(
            Flow(t.CLASSIFY, Match(in_port=way[0], vlan=way[1]), drop, priority=Priority.NORMAL - 1),
            Flow(t.DELIVER, Match(target=view.need(Port, sub.id).key), drop),
        )
