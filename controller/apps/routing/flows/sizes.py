"""Packets that are too large for the next network. Measuring can block hardware offload, so few are."""

from collections.abc import Iterator

from controller.apps.routing.flows import tables as own
from controller.model.router_port import Role, RouterPort
from controller.pipeline.actions import CheckSize, Resubmit, assign
from controller.pipeline.audience import Parcel, nodes_routing
from controller.pipeline.fields import TOO_BIG, Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Index, View, app
from controller.pipeline.values import ETHERNET_HEADER_BYTES, port_blocks

_LARGEST_MTU = 65535
# It has few distinct values, so one more interface seldom changes it.
_MTUS = Index(
    RouterPort,
    lambda port: [] if port.role is Role.FLOATING else [(port.router_id, port.role)],
    lambda port: str(port.mtu),
)


@app(RouterPort)
def check_size(view: View, port: RouterPort) -> Iterator[Parcel]:
    """Only a packet that comes from a network with a larger MTU."""
    if port.role is Role.FLOATING:
        return
    inside, outside = (
        [int(mtu) for mtu in view.find(_MTUS, (port.router_id, role))]
        for role in (Role.INTERFACE, Role.GATEWAY)
    )
    routing = nodes_routing(port.router_id)
    check = CheckSize(port.mtu + ETHERNET_HEADER_BYTES, TOO_BIG), Resubmit(own.TOO_BIG)
    if any(mtu > port.mtu for mtu in outside):
        yield routing.gets(Flow(own.CHECK_SIZE, Match(exit=port.key, from_outside=True), check))
    # Two steps, or the flows would be as many as the pairs of interfaces.
    if port.role is Role.INTERFACE and port.mtu > min(inside + outside):
        entering = Match(target=port.key, from_outside=False)
        yield routing.gets(
            Flow(own.CHECK_SIZE, entering, assign(service=port.mtu), Resubmit(own.COMPARE_MTU))
        )
    larger: list[Value] = [mtu for mtu in inside if mtu > port.mtu]
    for mtu in min(larger, list[Value](port_blocks(port.mtu + 1, _LARGEST_MTU)), key=len):
        yield routing.gets(Flow(own.COMPARE_MTU, Match(exit=port.key, service=mtu), check))
