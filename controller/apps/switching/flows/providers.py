"""Flat and VLAN networks.

A provider bridge is the operator's. Baryon's flows there match only what br-int sends, and hand it to
the bridge's own switching. That switching has no way to change a tag on the way in, so br-int reads the
provider's tag itself.
"""

from collections.abc import Iterator

from controller.apps.switching.flows import tables as own
from controller.apps.switching.flows.uplinks import cross_patch
from controller.model.derived import LocalVlan
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.reports import Switch
from controller.pipeline.actions import NORMAL, Drop, Output, PopVlan, assign
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.segments import provider_patch
from controller.pipeline.table import Priority
from controller.pipeline.values import UNTAGGED, tagged

# Above the 32768 that an operator's own flows get by default, which must not see a local VLAN.
ABOVE_OPERATOR = 40000


@app(Switch)
def guard_wire(view: View, switch: Switch) -> Iterator[Parcel]:
    drop, priority = Drop(Reason.UNKNOWN_VLAN), ABOVE_OPERATOR + Priority.FALLBACK
    for _, patch in switch.provider_patches:
        match = Match(in_port=patch.far_ofport)
        yield node(switch.id).gets(Flow(own.PROVIDER, match, drop, priority=priority, bridge=patch.bridge))


@app(LocalVlan, about=lambda local: local.network_id)
def translate_vlan(view: View, local: LocalVlan) -> Iterator[Parcel]:
    network = view.need(Network, local.network_id)
    if network.network_type not in PROVIDER_TYPES:
        return
    if patch := provider_patch(view, local.node_id, network):
        on_wire = tagged(network.segmentation_id) if network.segmentation_id else UNTAGGED
        yield node(local.node_id).gets(
            *cross_patch(network, local, patch, arrives_as=on_wire),
            Flow(
                own.PROVIDER,
                Match(in_port=patch.far_ofport, vlan=tagged(local.vlan)),
                PopVlan() if on_wire == UNTAGGED else assign(vlan=on_wire),
                Output(NORMAL),
                priority=ABOVE_OPERATOR + Priority.NORMAL,
                bridge=patch.bridge,
            ),
        )
