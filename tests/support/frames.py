"""Making and reading raw frames."""

import os
import struct

from os_ken.lib.packet import arp, ethernet
from os_ken.lib.packet.ether_types import ETH_TYPE_8021Q, ETH_TYPE_ARP

from controller.lab.frames import BROADCAST, build


def marker(size=32):
    """Bytes that no other frame has."""
    return os.urandom(size)


def mac_bytes(mac):
    return bytes.fromhex(mac.replace(":", ""))


def tagged(frame, vlan, tag_type=ETH_TYPE_8021Q):
    return frame[:12] + struct.pack("!HH", tag_type, vlan) + frame[12:]


def vlan_of(frame):
    tag_type, tag = struct.unpack_from("!HH", frame, 12)
    return tag & 0xFFF if tag_type == ETH_TYPE_8021Q else None


def arp_request(sender, address):
    return build(
        ethernet.ethernet(src=sender.mac, dst=BROADCAST, ethertype=ETH_TYPE_ARP),
        arp.arp_ip(arp.ARP_REQUEST, sender.mac, sender.ip, "00:00:00:00:00:00", address),
    )


def vxlan(key, frame):
    """What goes in the UDP datagram."""
    return struct.pack("!II", 0x08 << 24, key << 8) + frame


def tunnel_of(frame):
    """The encapsulation and key of a frame on the underlay."""
    protocol, payload = frame[23], frame[34:]
    if protocol == 47:
        return "gre", int.from_bytes(payload[4:8])
    return {4789: "vxlan", 6081: "geneve"}[int.from_bytes(payload[2:4])], int.from_bytes(payload[12:15])
