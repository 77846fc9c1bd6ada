"""Where the probes that measure the underlay arrive. No network has their key, so no instance sends one."""

from collections.abc import Iterator

from controller.apps.switching.flows import tables as own
from controller.model.node import Node
from controller.model.reports import Switch
from controller.pipeline import tables as t
from controller.pipeline.actions import Resubmit, ToController, assign
from controller.pipeline.audience import LEASED_METERS, Meter, Parcel, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import Probe
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import PROBE, PROBE_KEY, UNTAGGED

_METER = Meter(LEASED_METERS - 1, 500, burst=500)


@app(Switch)
def hear_probes(view: View, switch: Switch) -> Iterator[Parcel]:
    report = assign(packet_in=Probe.UNDERLAY), ToController(_METER.number)
    by_patch = Match(in_port=switch.tunnel_patch.integration_ofport, vlan=UNTAGGED, eth_type=PROBE)
    # Where there are BFD ports, which are on br-int, VXLAN with that key arrives by them.
    by_bfd_port = Match(tunnel_dst=view.need(Node, switch.id).tunnel_ip, eth_type=PROBE)
    by_tunnel = Match(tunnel_key=PROBE_KEY, vlan=UNTAGGED, eth_type=PROBE)
    yield node(switch.id).gets(
        _METER,
        Flow(own.TUNNEL_KEY, by_tunnel, Resubmit(own.TO_INTEGRATION), priority=Priority.EXCEPTION),
        Flow(t.CLASSIFY, by_patch, *report, priority=Priority.VETO),
        Flow(t.CLASSIFY, by_bfd_port, *report, priority=Priority.VETO),
    )
