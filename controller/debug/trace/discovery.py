"""How a host asks for its next hop's MAC, by ARP or neighbour discovery."""

from ipaddress import ip_address

from controller.debug.trace.fabric import Disposition, PathEnd
from controller.debug.trace.hosts import Host
from controller.debug.trace.packet import MESSAGE_TYPE, Packet
from controller.pipeline import fields as f
from controller.pipeline import values as v
from controller.pipeline.packet_ins import Discovery

_SOLICITED_NODE, _SOLICITED_MAC, _LOW_24 = int(ip_address("ff02::1:ff00:0")), 0x3333FF000000, 0xFFFFFF


def solicitation(sender: Host, address: str) -> Packet:
    if ":" not in address:
        return Packet(
            eth_src=sender.mac,
            eth_dst=v.BROADCAST,
            eth_type=v.ARP,
            arp_op=v.ARP_REQUEST,
            arp_sha=sender.mac,
            arp_spa=sender.address,
            arp_tpa=address,
        )
    low = int(ip_address(address)) & _LOW_24
    return Packet(
        eth_src=sender.mac,
        eth_dst=_SOLICITED_MAC | low,
        eth_type=v.IPV6,
        ipv6_src=sender.address,
        ipv6_dst=_SOLICITED_NODE | low,
        ttl=v.FULL_HOP_LIMIT,
        ip_proto=v.ICMPV6,
        icmpv6_type=v.NEIGHBOUR_SOLICITATION,
        nd_target=address,
        nd_sll=sender.mac,
    )


def answer(sender: Host, holder: Host | None, ends: list[PathEnd]) -> int | None:
    """A switch may answer, or the controller, or the holder once the question reaches it."""
    for end in ends:
        packet = end.packet
        if (
            end.disposition is Disposition.FOR_CONTROLLER
            and packet[f.PACKET_IN] == Discovery.NEIGHBOUR_SOLICITED
        ):
            return packet[f.MAC]
        if end.disposition not in (Disposition.RECEIVED, Disposition.ON_WIRE):
            continue
        is_answer = packet[f.ARP_OP] == v.ARP_REPLY or packet[MESSAGE_TYPE] == v.NEIGHBOUR_ADVERTISEMENT
        if is_answer and end.port == sender.port:
            return packet[f.ETH_SRC]
        if holder and end.port == holder.port:
            return f.MAC.parse(holder.mac).value
    return None
