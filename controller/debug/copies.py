"""The copies that taps send: what one says, and how many never came."""

from dataclasses import dataclass, replace
from ipaddress import ip_address

from controller.datagrams import Datagram, destination_mac, source_mac
from controller.debug.names import Names
from controller.model.placement import Lease
from controller.model.port import Port
from controller.model.protocols import ICMP_PROTOCOLS
from controller.model.resource import Resource
from controller.pipeline import values as v
from controller.pipeline.audience import LEASED_METERS, MeterCounters
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.taps import Filter
from controller.workers import WorkerWindow

_PROTOCOLS = {v.ICMPV4: "icmp", v.TCP: "tcp", v.UDP: "udp", v.ICMPV6: "ipv6-icmp", v.SCTP: "sctp"}
_TCP_FLAGS = ("fin", "syn", "rst", "psh", "ack")
_MESSAGES = {
    v.ICMPV4: {0: "echo reply", 3: "unreachable", 8: "echo request", 11: "time exceeded"},
    v.ICMPV6: {1: "unreachable", 2: "too big", 3: "time exceeded", 128: "echo request", 129: "echo reply"}
    | {v.ROUTER_SOLICITATION: "router solicitation", v.ROUTER_ADVERTISEMENT: "router advertisement"}
    | {
        v.NEIGHBOUR_SOLICITATION: "neighbour solicitation",
        v.NEIGHBOUR_ADVERTISEMENT: "neighbour advertisement",
    },
}
_ARP_OPERATIONS = {v.ARP_REQUEST: "request", v.ARP_REPLY: "reply"}
_ARP_BYTES = 28
_TAG_TYPE = bytes.fromhex("8100")


def untagged(frame: bytes) -> bytes:
    """Without its outer VLAN tag, if it has one."""
    return frame[:12] + frame[16:] if frame[12:14] == _TAG_TYPE else frame


@dataclass(frozen=True, slots=True)
class Headers:
    protocol: str
    # IP addresses, or MACs if the frame has none.
    source: str
    destination: str
    source_port: int | None = None
    destination_port: int | None = None
    # Such as TCP's flags, or ICMP's type.
    detail: str = ""

    @classmethod
    def read(cls, frame: bytes) -> "Headers":
        if datagram := Datagram.read(frame := untagged(frame)):
            return cls._of(datagram)
        eth_type, data = int.from_bytes(frame[12 : v.ETHERNET_HEADER_BYTES]), frame[v.ETHERNET_HEADER_BYTES :]
        if eth_type == v.ARP and len(data) >= _ARP_BYTES:
            ends = str(ip_address(data[14:18])), str(ip_address(data[24:28]))
            return cls("arp", *ends, detail=_ARP_OPERATIONS.get(int.from_bytes(data[6:8]), ""))
        return cls(f"0x{eth_type:04x}", source_mac(frame), destination_mac(frame))

    @classmethod
    def _of(cls, datagram: Datagram) -> "Headers":
        number, data = datagram.protocol, datagram.payload
        headers = cls(_PROTOCOLS.get(number, str(number)), datagram.source, datagram.destination)
        if datagram.later_fragment:
            return replace(headers, detail="fragment")
        if number not in _PROTOCOLS or len(data) < 4:
            return headers
        if number in ICMP_PROTOCOLS:
            return replace(headers, detail=_MESSAGES[number].get(data[0], f"type {data[0]} code {data[1]}"))
        flags = int.from_bytes(data[13:14]) if number == v.TCP else 0
        return replace(
            headers,
            source_port=int.from_bytes(data[:2]),
            destination_port=int.from_bytes(data[2:4]),
            detail=",".join(name for bit, name in enumerate(_TCP_FLAGS) if flags >> bit & 1),
        )


def drop_in_words(names: Names, by: Filter, packet: PacketIn, port: Port) -> tuple[str, str]:
    """The reason's name, and the end of the sentence "It was dropped because ..."."""
    reason = by.reason(names.view, packet, port)
    for group in by.groups(names.view, port):
        if rule := by.rule(names.view, packet, group):
            return reason.name.lower(), f"{reason.value}: {rule_in_words(names, by, group, rule)}"
    return reason.name.lower(), reason.value


def rule_in_words(names: Names, by: Filter, group: Resource, rule: Resource) -> str:
    if not names.sees(group):
        return f"a rule of {names.of(group)}"
    matches = by.describe(rule, lambda id_: names.of(names.by_id(id_)))
    name = f" {rule.name}" if getattr(rule, "name", "") and names.sees(rule) else ""  # type: ignore[attr-defined]
    return f"rule{name} ({matches}) of {names.of(group)}"


class MeterWatch:
    """Counts the copies that one meter stopped, and those that passed it and were lost on their way."""

    def __init__(self, window: WorkerWindow, lease: Lease, *, from_now: bool) -> None:
        """With `from_now`, the first reading only says where to count from."""
        self._window, self.lease = window, lease
        self._last = None if from_now else MeterCounters()
        # How many had passed the meter at the last reading and have not come.
        self._awaited = 0
        self.is_due = True

    def note_arrival(self) -> None:
        self._awaited, self.is_due = self._awaited - 1, True

    async def read(self) -> int:
        """How many more were left out."""
        self.is_due = False
        now = await self._window.meter_counters(self.lease.node_id, LEASED_METERS + self.lease.number)
        if now is None:
            self.is_due = True
            return 0
        last, self._last = self._last, now
        if last is None:
            self._awaited = 0
            return 0
        if now.offered < last.offered or now.age < last.age:
            last = MeterCounters()  # the switch has made it anew
        offered, stopped, lost = now.offered - last.offered, now.stopped - last.stopped, max(0, self._awaited)
        self._awaited += offered - stopped - lost
        self.is_due |= offered > 0
        return stopped + lost
