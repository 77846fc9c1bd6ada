"""Packets to and from the controller, with the registers that go with them."""

import struct

from os_ken.ofproto import ofproto_v1_5 as ofp

from controller.pipeline.fields import ADDRESS, FIELDS
from controller.pipeline.packet_ins import PacketIn

_MATCH_AT = ofp.OFP_PACKET_IN_SIZE - ofp.OFP_MATCH_SIZE
_MATCH_HEADER, _OXM_HEADER = struct.Struct("!HH"), struct.Struct("!HBB")
_PACKET_OUT = struct.Struct("!BBHIIH2x")
_FROM_CONTROLLER = struct.pack("!HHII4x", ofp.OFPMT_OXM, 12, ofp.OXM_OF_IN_PORT, ofp.OFPP_CONTROLLER)
_REGISTER_BYTES, _PAD_BYTES = 8, 2
_REGISTERS = {(ofp.OFPXMC_PACKET_REGS, number): f"xreg{number}" for number in range(8)}
_REGISTERS[ofp.OFPXMC_OPENFLOW_BASIC, ofp.OXM_OF_METADATA >> 9 & 0x7F] = "metadata"


def read_packet_in(node_id: str, message: bytes) -> PacketIn:
    """Without os-ken's parser, so that a flood of these is cheap to drop."""
    _, length = _MATCH_HEADER.unpack_from(message, _MATCH_AT)
    wire, at = {}, _MATCH_AT + _MATCH_HEADER.size
    while at < _MATCH_AT + length:
        oxm_class, number, size = _OXM_HEADER.unpack_from(message, at)
        at += _OXM_HEADER.size
        # A register whose one half is zero is followed by a mask.
        if name := _REGISTERS.get((oxm_class, number >> 1)):
            wire[name] = int.from_bytes(message[at : at + _REGISTER_BYTES])
        at += size
    wire[ADDRESS.oxm] = wire.get("xreg6", 0) << 64 | wire.get("xreg7", 0)
    registers = {
        name: value
        for name, field in FIELDS.items()
        if field.oxm in wire and (value := wire[field.oxm] >> field.offset & (1 << field.bits) - 1)
    }
    return PacketIn(node_id, bytes(message[_MATCH_AT + length + -length % 8 + _PAD_BYTES :]), registers)


def packet_out(xid: int, frame: bytes, actions: bytes) -> bytes:
    """Packed directly, since a new leader announces every router's addresses."""
    size = _PACKET_OUT.size + len(_FROM_CONTROLLER) + len(actions) + len(frame)
    head = _PACKET_OUT.pack(ofp.OFP_VERSION, ofp.OFPT_PACKET_OUT, size, xid, ofp.OFP_NO_BUFFER, len(actions))
    return b"".join((head, _FROM_CONTROLLER, actions, frame))
