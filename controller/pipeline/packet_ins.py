"""The few packets that go to the controller. Each sender has a meter of its own."""

from dataclasses import dataclass
from enum import IntEnum

from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Resubmit, ToController, assign
from controller.pipeline.addresses import address_text
from controller.pipeline.audience import Meter
from controller.pipeline.fields import ADDRESS, PACKET_IN
from controller.pipeline.flow import Flow, Match

PORT_RATE = 50
# By number.
REASONS: dict[int, "PacketInReason"] = {}


class PacketInReason(IntEnum):
    """A feature numbers its own in a subclass, and names them in a worker's `answers`."""

    def __init__(self, number: int) -> None:
        if REASONS.setdefault(number, self) is not self or not 0 < number < 1 << PACKET_IN.bits:
            raise ValueError(
                f"the packet-in reason {self.name} needs a free number below {1 << PACKET_IN.bits}"
            )


class CopyReason(PacketInReason):
    """For a tap's copy or a probe. No project is charged, so its worker must bound what it takes."""


class Reject(PacketInReason):
    """The sender is to get an ICMP error."""

    EXPIRED = 1
    NO_ROUTE = 2
    NO_LISTENER = 3
    TOO_BIG = 4
    REJECTED_BY_ROUTER = 10
    REJECTED_AT_PORT = 11


class Discovery(PacketInReason):
    """ARP and neighbour discovery that no flow can answer."""

    UNKNOWN_NEIGHBOUR = 5
    NEIGHBOUR_HEARD = 6
    NEIGHBOUR_SOLICITED = 7
    ROUTER_SOLICITED = 8


class Probe(CopyReason):
    UNDERLAY = 13


@dataclass(frozen=True, slots=True)
class PacketIn:
    node_id: str
    frame: bytes
    # By name. Those that are zero are left out.
    registers: dict[str, int]

    def __getitem__(self, register: str) -> int:
        return self.registers.get(register, 0)

    @property
    def reason(self) -> PacketInReason:
        return REASONS[self[PACKET_IN.name]]

    @property
    def address(self) -> str:
        return address_text(self[ADDRESS.name])


def packet_in(reason: PacketInReason) -> tuple[Action, ...]:
    return *assign(packet_in=reason), Resubmit(t.TO_CONTROLLER)


def metered(source: int, number: int, rate: int) -> tuple[Meter, Flow]:
    return Meter(number, rate, burst=rate), Flow(t.TO_CONTROLLER, Match(source=source), ToController(number))
