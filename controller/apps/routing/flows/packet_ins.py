"""What a router hands to the controller, and its senders' meters."""

from collections.abc import Iterator

from controller.apps.routing.flows.indexes import FORWARDERS
from controller.apps.routing.flows.neighbours import watch_claims
from controller.model.derived import LivePort, LocalVlan
from controller.model.port import Port
from controller.pipeline.audience import Parcel, node
from controller.pipeline.indexes import ROLES_BY_NETWORK
from controller.pipeline.packet_ins import PORT_RATE, metered
from controller.pipeline.program import View, app
from controller.pipeline.values import uplink_key

# A port's meter has its zone's number, and an uplink's lies above all those.
_UPLINK_METERS = 60000
UPLINK_RATE = 200


@app(LivePort)
def meter_port(view: View, port: LivePort) -> Iterator[Parcel]:
    if view.find(ROLES_BY_NETWORK, port.network_id):
        yield node(port.node_id).gets(*metered(port.key, port.zone, PORT_RATE))
        if view.find(FORWARDERS, port.network_id):
            yield node(port.node_id).gets(*watch_claims(view.need(Port, port.id)))


@app(LocalVlan, about=lambda local: local.network_id)
def meter_uplink(view: View, local: LocalVlan) -> Iterator[Parcel]:
    if view.find(ROLES_BY_NETWORK, local.network_id):
        yield node(local.node_id).gets(
            *metered(uplink_key(local.vlan), _UPLINK_METERS + local.vlan, UPLINK_RATE)
        )
