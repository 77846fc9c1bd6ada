"""The userspace datapath does not finish a checksum that a guest leaves to its network card.

Conntrack then drops all of the guest's TCP, while its DHCP and pings work. The controller can tell why.
"""

from collections.abc import Iterator

from controller.apps.security.flows import tables as own
from controller.model.derived import LivePort
from controller.model.port import COMPUTE_OWNER_PREFIX, Port
from controller.model.reports import Switch
from controller.pipeline.actions import Drop
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import PORT_RATE, PacketInReason, metered, packet_in
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import IPV4, IPV6, TCP, ct_state


class Offload(PacketInReason):
    INVALID_TCP = 12


@app(LivePort)
def show_invalid_tcp(view: View, live: LivePort) -> Iterator[Parcel]:
    port = view.need(Port, live.id)
    if (
        not (port.filtered and port.device_id and port.device_owner.startswith(COMPUTE_OWNER_PREFIX))
        or view.need(Switch, live.node_id).datapath_type == "system"
    ):
        return
    yield node(live.node_id).gets(*metered(live.key, live.zone, PORT_RATE))
    for eth_type in IPV4, IPV6:
        match = Match(
            source=live.key, guest=live.key, eth_type=eth_type, ip_proto=TCP, ct_state=ct_state(invalid=True)
        )
        actions = *packet_in(Offload.INVALID_TCP), Drop(Reason.INVALID_CONNECTION)
        yield node(live.node_id).gets(Flow(own.ACL_VERDICT, match, actions, priority=Priority.OVERRIDE))
