"""Frames of either family, between ends that are each a MAC and an address."""

import struct

from os_ken.lib.packet import arp, ethernet, icmpv6, ipv4, ipv6, packet_utils, sctp, tcp, udp

from controller.lab.frames import BROADCAST, build
from controller.pipeline.values import ARP, ICMPV4, ICMPV6, IPV4, IPV6, SCTP, TCP, UDP
from tests.support.frames import marker

# os-ken takes plain bytes as the body of any other type.
_ICMPV6_WITH_CLASSES = (*range(128, 137), 143)


def ip_frame(source, destination, protocol, *layers, hop_limit=255):
    if ":" in source[1]:
        eth_type, header = (
            IPV6,
            ipv6.ipv6(src=source[1], dst=destination[1], nxt=protocol, hop_limit=hop_limit),
        )
    else:
        eth_type, header = IPV4, ipv4.ipv4(src=source[1], dst=destination[1], proto=protocol)
    return build(ethernet.ethernet(src=source[0], dst=destination[0], ethertype=eth_type), header, *layers)


def opening(source, destination, protocol, first=0, second=0, hop_limit=255):
    """A packet that could start a connection. The two numbers are its ports, or ICMP's type and code."""
    mark = marker()
    if protocol == TCP:
        layers = [tcp.tcp(first, second, bits=tcp.TCP_SYN, window_size=1000), mark]
    elif protocol == UDP:
        layers = [udp.udp(first, second), mark]
    elif protocol == SCTP:
        layers = [sctp.sctp(first, second, chunks=[sctp.chunk_data(payload_data=mark)])]
    elif protocol == ICMPV4:
        layers = [_icmp(first, second, mark)]
    elif protocol == ICMPV6:
        layers = [
            icmpv6.icmpv6(
                first,
                second,
                data=icmpv6.echo(int.from_bytes(mark[:2]), 1, mark)
                if first in _ICMPV6_WITH_CLASSES
                else mark,
            )
        ]
    else:
        layers = [mark]
    return ip_frame(source, destination, protocol, *layers, hop_limit=hop_limit)


def _icmp(icmp_type, code, body):
    checksum = packet_utils.checksum(bytes([icmp_type, code, 0, 0]) + body)
    return struct.pack("!BBH", icmp_type, code, checksum) + body


def discovery(source, destination, icmp_type, target, link_address=None):
    """A neighbour solicitation or advertisement."""
    option = icmpv6.nd_option_sla if icmp_type == icmpv6.ND_NEIGHBOR_SOLICIT else icmpv6.nd_option_tla
    body = icmpv6.nd_neighbor(dst=target, option=link_address and option(hw_src=link_address))
    return ip_frame(source, destination, ICMPV6, icmpv6.icmpv6(icmp_type, data=body))


def announcement(frame_mac, mac, address, to=BROADCAST):
    """An ARP reply that says `address` is at `mac`."""
    header = ethernet.ethernet(src=frame_mac, dst=to, ethertype=ARP)
    return build(header, arp.arp_ip(arp.ARP_REPLY, mac, address, mac, address), marker())


def end(guest, version=4):
    addresses = (fixed["ip_address"] for fixed in guest.port["fixed_ips"])
    return guest.mac, next(address for address in addresses if (":" in address) == (version == 6))


def arrivals(sender, receiver, frames):
    """Send the frames, given by name, and return the names of those that arrive."""
    seen = receiver.capture()
    sender.send(*frames.values())
    # ARP passes any rules. A switch may reorder one batch of packets, but not two.
    for _ in range(2):
        sender.send(last := announcement(sender.mac, sender.mac, "0.0.0.0", to=receiver.mac))
        seen.wait_for(last)
    return {name for name, frame in frames.items() if seen.matching(frame)}
