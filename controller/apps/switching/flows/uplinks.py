"""br-int's side of the patch ports."""

from collections.abc import Iterator

from controller.model.derived import LocalVlan
from controller.model.network import Network
from controller.model.reports import Patch
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Output, PopVlan, PushVlan, Resubmit, assign
from controller.pipeline.flow import Flow, Match
from controller.pipeline.values import UNTAGGED, tagged, uplink_key


def cross_patch(
    network: Network, local: LocalVlan, patch: Patch, *on_tag: Action, arrives_as: int
) -> Iterator[Flow]:
    """Frames leave under the local VLAN, and arrive under the tag `arrives_as`."""
    yield Flow(
        t.UPLINK,
        Match(network=network.key),
        PushVlan(),
        assign(vlan=tagged(local.vlan)),
        on_tag,
        Output(patch.integration_ofport),
    )
    yield Flow(
        t.CLASSIFY,
        Match(in_port=patch.integration_ofport, vlan=arrives_as),
        () if arrives_as == UNTAGGED else PopVlan(),
        assign(network=network.key, source=uplink_key(local.vlan), from_uplink=True),
        Resubmit(t.FIND_SOURCE),
    )
