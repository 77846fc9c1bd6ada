"""The few packets that a router hands to the controller. Each sender has a meter of its own."""

from collections.abc import Iterator

from controller.model.derived import LivePort, LocalVlan
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Resubmit, ToController, assign
from controller.pipeline.audience import Meter, Parcel, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.router_indexes import ROLES_BY_NETWORK
from controller.pipeline.values import PacketInReason, uplink_key

# A port's meter has its zone's number, and an uplink's lies above all those.
_UPLINK_METERS = 60000
PORT_RATE, UPLINK_RATE = 50, 200


def ask(question: PacketInReason) -> tuple[Action, ...]:
    return *assign(question=question), Resubmit(t.ASK_CONTROLLER)


def metered(source: int, number: int, rate: int) -> tuple[Meter, Flow]:
    return Meter(number, rate, burst=rate), Flow(t.ASK_CONTROLLER, Match(source=source), ToController(number))


@app(LivePort)
def meter_port(view: View, port: LivePort) -> Iterator[Parcel]:
    if view.find(ROLES_BY_NETWORK, port.network_id):
        yield node(port.node_id).gets(*metered(port.key, port.zone, PORT_RATE))


@app(LocalVlan, about=lambda local: local.network_id)
def meter_uplink(view: View, local: LocalVlan) -> Iterator[Parcel]:
    if view.find(ROLES_BY_NETWORK, local.network_id):
        yield node(local.node_id).gets(
            *metered(uplink_key(local.vlan), _UPLINK_METERS + local.vlan, UPLINK_RATE)
        )
