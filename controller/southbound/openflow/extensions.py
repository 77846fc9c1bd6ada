"""The Nicira extensions that os-ken lacks."""

import re
import struct
from typing import Any

from os_ken.lib import type_desc
from os_ken.ofproto import ofproto_common, oxm_fields
from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from controller.pipeline.conntrack import Connection
from controller.pipeline.fields import ADDRESS

PROTOCOL = ProtocolDesc(ofp.OFP_VERSION)

# In the actions `ct` and `nat`.
NO_TABLE = 0xFF
NAT_SOURCE, NAT_DESTINATION = 1, 2
_NXT_CT_FLUSH_ZONE, _NXT_CT_FLUSH = 29, 32
_FLUSH_ZONE = struct.Struct("!BBH4xII6xH")
_NXT_CT_ORIG_TUPLE, _NXT_CT_ZONE_ID = 0, 2
_NXAST_CONTROLLER2, _NXAST_CLONE, _NXAST_LEARN2, _NXAST_CHECK_PKT_LARGER = 37, 42, 45, 49
_NXAST_BUNDLE_LOAD, _NXM_OF_IN_PORT = 13, 2
_NXAST_MULTIPATH, _HASH_L3L4_WITH_UDP, _HASH_SOURCE = 10, 3, 4
_NXAC2PT_METER_ID = 5
_DELETE_LEARNED, _WRITE_RESULT = 2, 4
_METERED_CONTROLLER = struct.pack(
    "!IH6xHH", ofproto_common.NX_EXPERIMENTER_ID, _NXAST_CONTROLLER2, _NXAC2PT_METER_ID, 8
)
_CONTROLLER_METER = re.compile(re.escape(_METERED_CONTROLLER) + b"(.{4})", re.DOTALL)


def _ericsson(name: str, number: int, kind: Any) -> Any:
    field = oxm_fields.OpenFlowBasic(name, number, kind)
    field.num = field.oxm_type = 0x1000 << 7 | number
    return field


_nicira = oxm_fields.NiciraExtended1
ofp.oxm_types += [
    _nicira("ct_nw_proto", 119, type_desc.Int1),
    _nicira("ct_nw_src", 120, type_desc.IPv4Addr),
    _nicira("ct_nw_dst", 121, type_desc.IPv4Addr),
    _nicira("ct_ipv6_src", 122, type_desc.IPv6Addr),
    _nicira("ct_ipv6_dst", 123, type_desc.IPv6Addr),
    _nicira("ct_tp_src", 124, type_desc.Int2),
    _nicira("ct_tp_dst", 125, type_desc.Int2),
    _ericsson("nd_reserved", 1, type_desc.Int4),
    _ericsson("nd_options_type", 2, type_desc.Int1),
]
oxm_fields.generate(ofp.__name__)


def learn_with_limit(limit: int, result: tuple[str, int] | None, **arguments: Any) -> Any:
    """`learn`, with a limit on the flows that share its table and cookie. They go when it does."""
    flags, header = _DELETE_LEARNED | _WRITE_RESULT * bool(result), bytearray()
    if result:
        ofp.oxm_serialize_header(ofp.oxm_from_user_header(result[0]), header, 0)
    body = parser.NXActionLearn(flags=flags, **arguments).serialize_body()
    fixed = 22  # the bytes before its specs
    added = struct.pack("!IH2x", limit, result[1] if result else 0) + header
    return parser.NXActionUnknown(_NXAST_LEARN2, body[:fixed] + added + body[fixed:])


def clone(actions: bytes) -> Any:
    return parser.NXActionUnknown(_NXAST_CLONE, bytes(6) + actions)


def check_packet_larger(size: int, field_header: bytes, bit: int) -> Any:
    return parser.NXActionUnknown(_NXAST_CHECK_PKT_LARGER, struct.pack("!HH4s6x", size, bit, field_header))


def load_first_live(ofports: tuple[int, ...], field_header: bytes, bit_range: int) -> Any:
    """`bundle_load`, whose algorithm 0 is `active_backup`."""
    head = struct.pack("!6xIHH4s4x", _NXM_OF_IN_PORT, len(ofports), bit_range, field_header)
    members = struct.pack(f"!{len(ofports)}H{-2 * len(ofports) % 8}x", *ofports)
    return parser.NXActionUnknown(_NXAST_BUNDLE_LOAD, head + members)


def multipath(count: int, source_only: bool, field_header: bytes, bit_range: int) -> Any:
    """Its algorithm 0 is `modulo_n`."""
    fields = _HASH_SOURCE if source_only else _HASH_L3L4_WITH_UDP
    body = struct.pack("!H6xH6xH4s", fields, count - 1, bit_range, field_header)
    return parser.NXActionUnknown(_NXAST_MULTIPATH, body)


def metered_controller(meter: int) -> Any:
    """os-ken's `controller2` leaves the meter out."""
    return parser.NXActionUnknown(_NXAST_CONTROLLER2, struct.pack("!6xHHI", _NXAC2PT_METER_ID, 8, meter))


def controller_meters(encoded: bytes) -> set[int]:
    """The meters of the `metered_controller` actions in these bytes."""
    return set(map(int.from_bytes, _CONTROLLER_METER.findall(encoded)))


def flush_zone(zone: int) -> bytes:
    header = ofp.OFP_VERSION, ofp.OFPT_EXPERIMENTER, _FLUSH_ZONE.size
    return _FLUSH_ZONE.pack(*header, ofproto_common.NX_EXPERIMENTER_ID, _NXT_CT_FLUSH_ZONE, zone)


def flush_connection(zone: int, connection: Connection) -> Any:
    """Open vSwitch 3.1 and later take it. With all five values they find the entry without a search."""
    protocol, source, destination, *ports = connection
    addresses = [ADDRESS.parse(each).value.to_bytes(16) for each in (source, destination)]
    ends = b"".join(map(_property, range(4), [*addresses, *(each.to_bytes(2) for each in ports)]))
    properties = _property(_NXT_CT_ORIG_TUPLE, bytes(4) + ends) + _property(_NXT_CT_ZONE_ID, zone.to_bytes(2))
    data = struct.pack("!B7x", protocol) + properties
    return parser.OFPExperimenter(PROTOCOL, ofproto_common.NX_EXPERIMENTER_ID, _NXT_CT_FLUSH, data)


def _property(kind: int, value: bytes) -> bytes:
    return struct.pack("!HH", kind, 4 + len(value)) + value + bytes(-(4 + len(value)) % 8)
