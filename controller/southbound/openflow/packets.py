"""Packets to and from the controller, with the registers that go with them."""

from dataclasses import dataclass

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.pipeline.addresses import address_text
from controller.pipeline.fields import ADDRESS, FIELDS
from controller.southbound.openflow import messages
from controller.southbound.openflow.extensions import PROTOCOL


@dataclass(frozen=True, slots=True)
class PacketIn:
    frame: bytes
    # By name. Those that are zero are left out.
    registers: dict[str, int]

    @classmethod
    def read(cls, message: bytes) -> "PacketIn":
        parsed = messages.parse(message)
        # A register whose one half is zero comes with a mask.
        wire = {name: value[0] if isinstance(value, tuple) else value for name, value in parsed.match.items()}
        wire[ADDRESS.oxm] = wire.get("xreg6", 0) << 64 | wire.get("xreg7", 0)
        values = {
            name: wire.get(field.oxm, 0) >> field.offset & (1 << field.bits) - 1
            for name, field in FIELDS.items()
            if field.is_register
        }
        return cls(bytes(parsed.data), {name: value for name, value in values.items() if value})

    def __getitem__(self, register: str) -> int:
        return self.registers.get(register, 0)

    @property
    def address(self) -> str:
        return address_text(self[ADDRESS.name])


def packet_out(xid: int, frame: bytes, actions: bytes) -> bytes:
    arrival = parser.OFPMatch(in_port=ofp.OFPP_CONTROLLER)
    return messages.serialize(
        parser.OFPPacketOut(PROTOCOL, match=arrival, actions=[messages.Encoded(actions)], data=frame), xid
    )
