"""A packet as a switch sees it: headers, registers and conntrack's notes."""

from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address

from controller.apps.routing.families import FAMILIES
from controller.model.protocols import NUMBERS, PORT_PROTOCOLS
from controller.pipeline import fields as f
from controller.pipeline import values as v
from controller.pipeline.fields import FIELDS, Field, Value
from controller.southbound.openflow.decoder import read_tlv, width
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


# More than any field that an operator's flow may name.
_FOREIGN_BITS = 1024
# A packet is one number, in which each field of OpenFlow has these bits.
_SPANS: dict[str, range] = {"registers": range(_ALL_REGISTER_BITS)}
_OURS = {each.oxm for each in FIELDS.values()}


@cache
def start_of(oxm: str) -> int:
    """Registers of every width are windows on the same bits."""
    kind = oxm.rstrip("0123456789")
    if bits := _REGISTER_BITS.get(kind):
        return _ALL_REGISTER_BITS - bits * (int(oxm.removeprefix(kind)) + 1)
    if oxm in _ALIASES:
        return start_of(_ALIASES[oxm])
    start = max(each.stop for each in _SPANS.values())
    _SPANS[oxm] = range(start, start + (width(oxm) if oxm in _OURS else _FOREIGN_BITS))
    _all_but.cache_clear()
    return start


@cache
def _all_but(*prefixes: str) -> int:
    spans = (span for oxm, span in _SPANS.items() if oxm.startswith(prefixes))
    return ~sum((1 << len(span)) - 1 << span.start for span in spans)


@lru_cache(maxsize=1 << 10)
def place_of(field: Field) -> tuple[int, int]:
    """How far to shift a packet's `bits` for it, and which to keep then."""
    return start_of(field.oxm) + field.offset, (1 << field.bits) - 1


@lru_cache(maxsize=1 << 16)
def _condition(tlv: bytes) -> tuple[int, int, int]:
    oxm, (value, mask) = read_tlv(tlv)
    return start_of(oxm), value, mask


@lru_cache(maxsize=1 << 14)
def _conditions(key: bytes) -> tuple[tuple[int, int, int], ...]:
    return tuple(map(_condition, match_tlvs(key)))


class Packet:
    __slots__ = ("bits", "is_reply", "recirculations", "size")

    def __init__(self, size: int = 0, **fields: Value) -> None:
        """`size` counts the IP header, as an MTU does."""
        self.size = size
        # Whether a host sent it in answer to another.
        self.is_reply = False
        # Since it reached its node.
        self.recirculations = 0
        self.bits = 0
        for name, value in fields.items():
            self[FIELDS[name]] = FIELDS[name].parse(value).value

    def __getitem__(self, field: Field) -> int:
        shift, mask = place_of(field)
        return self.bits >> shift & mask

    def __setitem__(self, field: Field, value: int) -> None:
        shift, mask = place_of(field)
        self.bits ^= ((self.bits >> shift ^ value) & mask) << shift

    def write(self, field: Field, value: int, bits: int) -> None:
        """Only the low `bits` of the field."""
        shift, _ = place_of(field)
        self.bits ^= ((self.bits >> shift ^ value) & (1 << bits) - 1) << shift

    def copy(self) -> "Packet":
        twin = object.__new__(Packet)
        twin.bits, twin.size = self.bits, self.size
        twin.is_reply, twin.recirculations = self.is_reply, self.recirculations
        return twin

    def matches(self, key: bytes) -> bool:
        for shift, value, mask in _conditions(key):  # noqa: SIM110 (quicker than `all`, for every flow)
            if self.bits >> shift & mask != value:
                return False
        return True

    def meet(self, key: bytes, field: Field) -> bool:
        """Give the field what a flow's match asks of it. Returns whether that asks anything."""
        own, bits = place_of(field)
        for shift, value, mask in _conditions(key):
            if mask << shift >> own & bits:
                self[field] = value << shift >> own
                return True
        return False

    def untrack(self) -> None:
        self.bits &= _all_but("ct_")

    def arriving_at(self, ofport: int) -> "Packet":
        """The same frame on another bridge, without what the last one noted."""
        twin = self.copy()
        twin.bits &= _all_but("ct_", "tun", "registers", "metadata")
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
