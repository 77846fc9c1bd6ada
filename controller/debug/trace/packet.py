"""A packet as a switch sees it: headers, registers and conntrack's notes."""

from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address

from controller.apps.routing.families import FAMILIES
from controller.model.protocols import NUMBERS, PORT_PROTOCOLS
from controller.pipeline import fields as f
from controller.pipeline import values as v
from controller.pipeline.fields import FIELDS, Field, Value
from controller.southbound.openflow.decoder import read_tlv
from controller.southbound.openflow.encoder import match_tlvs

# The fields that lie in one place, whatever the family or the protocol.
SOURCE, DESTINATION, SOURCE_PORT, DESTINATION_PORT = f.IPV6_SRC, f.IPV6_DST, f.TCP_SRC, f.TCP_DST
MESSAGE_TYPE = f.ICMPV4_TYPE
_SHARED = {
    SOURCE: (f.IPV4_SRC,),
    DESTINATION: (f.IPV4_DST,),
    SOURCE_PORT: (f.UDP_SRC, f.SCTP_SRC, f.ICMPV4_TYPE, f.ICMPV6_TYPE),
    DESTINATION_PORT: (f.UDP_DST, f.SCTP_DST, f.ICMPV4_CODE, f.ICMPV6_CODE),
    f.CT_IPV6_SRC: (f.CT_IPV4_SRC,),
    f.CT_IPV6_DST: (f.CT_IPV4_DST,),
    f.IN_PORT: (f.ARRIVAL_PORT,),
}
_PROTOCOL_NAMES = {number: name for name, number in NUMBERS.items() if number}
_ALIASES = {alias.oxm: field.oxm for field, aliases in _SHARED.items() for alias in aliases}
_REGISTER_BITS, _ALL_REGISTER_BITS = {"reg": 32, "xreg": 64, "xxreg": 128}, 512


@cache
def _place(oxm: str) -> tuple[str, int]:
    """Registers of every width are windows on the same bits."""
    kind = oxm.rstrip("0123456789")
    if bits := _REGISTER_BITS.get(kind):
        return "registers", _ALL_REGISTER_BITS - bits * (int(oxm.removeprefix(kind)) + 1)
    return _ALIASES.get(oxm, oxm), 0


@lru_cache(maxsize=1 << 16)
def _condition(tlv: bytes) -> tuple[str, int, int]:
    oxm, (value, mask) = read_tlv(tlv)
    place, shift = _place(oxm)
    return place, value << shift, mask << shift


@lru_cache(maxsize=1 << 14)
def _conditions(key: bytes) -> tuple[tuple[str, int, int], ...]:
    return tuple(map(_condition, match_tlvs(key)))


class Packet:
    def __init__(self, size: int = 0, **fields: Value) -> None:
        """`size` counts the IP header, as an MTU does."""
        self.size = size
        # Whether a host sent it in answer to another.
        self.is_reply = False
        # Since it reached its node.
        self.recirculations = 0
        self._places: dict[str, int] = {}
        for name, value in fields.items():
            self[FIELDS[name]] = FIELDS[name].parse(value).value

    def __getitem__(self, field: Field) -> int:
        place, shift = _place(field.oxm)
        return self._places.get(place, 0) >> shift + field.offset & (1 << field.bits) - 1

    def __setitem__(self, field: Field, value: int) -> None:
        self.write(field, value, field.bits)

    def write(self, field: Field, value: int, bits: int) -> None:
        """Only the low `bits` of the field."""
        place, shift = _place(field.oxm)
        mask = (1 << bits) - 1 << shift + field.offset
        self._places[place] = self._places.get(place, 0) & ~mask | value << shift + field.offset & mask

    def copy(self) -> "Packet":
        twin = Packet(self.size)
        twin.is_reply, twin._places = self.is_reply, dict(self._places)
        twin.recirculations = self.recirculations
        return twin

    def matches(self, key: bytes) -> bool:
        for place, value, mask in _conditions(key):  # noqa: SIM110 (quicker than `all`, for every flow)
            if self._places.get(place, 0) & mask != value:
                return False
        return True

    def meet(self, key: bytes, field: Field) -> bool:
        """Give the field what a flow's match asks of it. Returns whether that asks anything."""
        own, shift = _place(field.oxm)
        for place, value, mask in _conditions(key):
            if place == own and mask >> shift + field.offset & (1 << field.bits) - 1:
                self[field] = value >> shift + field.offset
                return True
        return False

    def untrack(self) -> None:
        self._forget("ct_")

    def arriving_at(self, ofport: int) -> "Packet":
        """The same frame on another bridge, without what the last one noted."""
        twin = self.copy()
        twin._forget("ct_", "tun", "registers", "metadata")
        twin[f.IN_PORT] = ofport
        return twin

    @property
    def frame_size(self) -> int:
        return self.size + v.ETHERNET_HEADER_BYTES

    @property
    def is_multicast(self) -> bool:
        return bool(self[f.ETH_DST] & v.MULTICAST.mask)

    @property
    def is_icmp(self) -> bool:
        return self[f.IP_PROTO] == FAMILIES[self.version].icmp

    @property
    def has_ports(self) -> bool:
        return self[f.IP_PROTO] in PORT_PROTOCOLS

    @property
    def protocol(self) -> str:
        """As a rule would name it."""
        number = self[f.IP_PROTO]
        fits = self.version == 6 or not _PROTOCOL_NAMES.get(number, "").startswith("ipv6-")
        is_other_icmp = number == v.ICMPV4 and not self.is_icmp
        return (
            _PROTOCOL_NAMES[number]
            if number in _PROTOCOL_NAMES and fits and not is_other_icmp
            else str(number)
        )

    @property
    def is_echo_reply(self) -> bool:
        return self.is_icmp and self[MESSAGE_TYPE] == FAMILIES[self.version].echo_reply

    @property
    def version(self) -> int:
        return 6 if self[f.ETH_TYPE] == v.IPV6 else 4

    def address(self, field: Field) -> str:
        return str((IPv6Address if self.version == 6 else IPv4Address)(self[field]))

    def mac(self, field: Field) -> str:
        return self[field].to_bytes(6).hex(":")

    def _forget(self, *prefixes: str) -> None:
        self._places = {
            place: value for place, value in self._places.items() if not place.startswith(prefixes)
        }
