"""Frames to inject where there is no kernel to build them."""

from os_ken.lib.packet import ethernet, ipv4, packet, udp
from os_ken.lib.packet.in_proto import IPPROTO_UDP

BROADCAST = "ff:ff:ff:ff:ff:ff"
DISCARD_PORT = 9


def build(*layers: object) -> bytes:
    frame = packet.Packet()
    for layer in layers:
        frame.add_protocol(layer)
    frame.serialize()
    return bytes(frame.data)


def datagram(source: tuple[str, str], destination: tuple[str, str], payload: bytes) -> bytes:
    """UDP over IPv4 over Ethernet. Each end is a MAC and an address."""
    return build(
        ethernet.ethernet(src=source[0], dst=destination[0]),
        ipv4.ipv4(src=source[1], dst=destination[1], proto=IPPROTO_UDP),
        udp.udp(src_port=DISCARD_PORT, dst_port=DISCARD_PORT),
        payload,
    )
