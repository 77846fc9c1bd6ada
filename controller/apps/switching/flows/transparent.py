"""A VLAN-transparent network switches tagged frames by their MACs, with the tag on.

Their addresses are the instances' own affair: no router sees them, and no flow answers for them.
"""

from collections.abc import Iterator

from controller.apps.switching.flows import tables as own
from controller.apps.switching.flows.subinterfaces import TAKING_TAGS
from controller.apps.switching.flows.switching import FIND_RECEIVER, FIND_SENDER
from controller.model.network import Network
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Resubmit
from controller.pipeline.audience import Parcel, nodes_on
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.stages import ABOVE_STAGES
from controller.pipeline.table import Priority
from controller.pipeline.values import ANY_TAG, MULTICAST, tagged


@app(Network)
def pass_tags(view: View, network: Network) -> Iterator[Parcel]:
    if not network.vlan_transparent:
        return
    frames, first = Match(network=network.key, vlan=ANY_TAG), Priority.VETO + 1
    # Linux takes a frame of VLAN 0 for untagged, so what lay under that tag would reach the shims unchecked.
    of_no_vlan = Match(network=network.key, vlan=tagged(0))
    yield nodes_on(network.id).gets(
        TAKING_TAGS,
        Flow(t.FIND_SOURCE, of_no_vlan, Drop(Reason.TAGGED_FRAME), priority=ABOVE_STAGES),
        Flow(t.FIND_SOURCE, frames, FIND_SENDER, priority=first),
        Flow(t.ARP_RESPONDER, frames, Resubmit(t.SWITCH), priority=first),
        Flow(t.SWITCH, frames, FIND_RECEIVER, priority=first),
        Flow(t.SWITCH, Match(frames, eth_dst=MULTICAST), Resubmit(own.FLOOD), priority=first + 1),
    )
