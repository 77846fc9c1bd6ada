"""Kinds of traffic, as a user names them, and the packets that they mean."""

import re
from ipaddress import ip_address
from typing import NamedTuple

from controller.apps.routing.families import FAMILIES
from controller.debug.trace.packet import (
    DESTINATION,
    DESTINATION_PORT,
    MESSAGE_TYPE,
    SOURCE,
    SOURCE_PORT,
    Packet,
)
from controller.model.errors import InvalidInput
from controller.model.protocols import NUMBERS, PORT_PROTOCOLS
from controller.pipeline.fields import ETH_TYPE, IP_PROTO, TTL, VLAN
from controller.pipeline.values import FRESH_TTL, FULL_HOP_LIMIT, UNTAGGED

CLIENT_PORT, _LAST_PORT, _LAST_PROTOCOL = 49152, 65535, 255
# A switch looks past these, at what they carry.
_IPV6_EXTENSIONS = {NUMBERS[name] for name in ("hopopt", "ipv6-route", "ipv6-frag", "ah", "ipv6-opts")}
_NAMES = {name: number for name, number in NUMBERS.items() if name != "ip"}


class Traffic(NamedTuple):
    # None is a ping, of either IP version.
    protocol: int | None
    # The server's.
    port: int = 0

    @property
    def version(self) -> int | None:
        """The IP version that it needs, if it needs one."""
        if self.protocol in _IPV6_EXTENSIONS:
            return 4
        return 6 if self.protocol == FAMILIES[6].icmp else None


def read_traffic(text: str) -> Traffic:
    if text == "icmp":
        return Traffic(None)
    name, slash, port = (part.strip() for part in text.partition("/"))
    protocol = int(name) if re.fullmatch(r"\d{1,3}", name, re.ASCII) else _NAMES.get(name)
    if protocol is None or protocol > _LAST_PROTOCOL:
        names = ", ".join(sorted(_NAMES))
        cause = f"{text!r} names no protocol. Give a number up to 255, or one of {names}"
        raise InvalidInput("traffic", f"{cause}. A port follows a slash, as in tcp/22")
    if protocol not in PORT_PROTOCOLS:
        if slash:
            raise InvalidInput("traffic", f"only tcp, udp and sctp take a port, so give just {name!r}")
        return Traffic(protocol)
    if not re.fullmatch(r"\d{1,5}", port, re.ASCII) or not 0 < int(port) <= _LAST_PORT:
        raise InvalidInput("traffic", f"{text!r} needs a port from 1 to 65535, as in {name}/443")
    return Traffic(protocol, int(port))


def first_packet(origin: str, destination: str, traffic: Traffic, size: int) -> Packet:
    family, packet = FAMILIES[ip_address(origin).version], Packet(size)
    packet[ETH_TYPE] = family.eth_type
    packet[IP_PROTO] = family.icmp if traffic.protocol is None else traffic.protocol
    packet[TTL] = _ttl(packet)
    packet[SOURCE], packet[DESTINATION] = int(ip_address(origin)), int(ip_address(destination))
    if packet.is_icmp:
        packet[MESSAGE_TYPE] = family.echo_request
    elif packet.has_ports:
        packet[SOURCE_PORT], packet[DESTINATION_PORT] = CLIENT_PORT, traffic.port
    return packet


def reply_to(forward: Packet) -> Packet:
    reply = forward.arriving_at(0)
    reply.is_reply, reply.recirculations = True, 0
    reply[TTL], reply[VLAN] = _ttl(forward), UNTAGGED
    reply[SOURCE], reply[DESTINATION] = forward[DESTINATION], forward[SOURCE]
    if reply.is_icmp:
        reply[MESSAGE_TYPE] = FAMILIES[reply.version].echo_reply
    else:
        reply[SOURCE_PORT], reply[DESTINATION_PORT] = forward[DESTINATION_PORT], forward[SOURCE_PORT]
    return reply


def _ttl(packet: Packet) -> int:
    return FULL_HOP_LIMIT if packet[IP_PROTO] == NUMBERS["vrrp"] else FRESH_TTL
