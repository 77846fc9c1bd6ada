"""Finds the rule that allowed a packet. A switch knows only that some rule did.

It reads the registers that the rules' flows have matched.
"""

from functools import lru_cache

from controller.model.port import Port
from controller.model.protocols import ANY_PROTOCOL, ICMP_PROTOCOLS, protocol_number
from controller.model.security_group import INGRESS, AddressGroup, SecurityGroup, SecurityGroupRule
from controller.pipeline.fields import ADDRESS, Masked
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Index, View

_RULES = Index(SecurityGroupRule, lambda each: [(each.security_group_id, each.direction == INGRESS)])
_WITH_ADDRESS = Index(
    Port, lambda port: [(group, each.ip_address) for group in port.security_groups for each in port.fixed_ips]
)
_WITH_PAIRS = Index(Port, lambda port: port.security_groups if port.allowed_address_pairs else [])


def allowing_rule(view: View, packet: PacketIn, group: SecurityGroup) -> SecurityGroupRule | None:
    """The oldest, if several do."""
    version = 6 if ":" in packet.address else 4
    rules = (
        each
        for each in view.all(_RULES, (group.id, bool(packet["ingress"])))
        if each.ip_version == version and _has_service(each, packet) and _has_peer(view, each, packet)
    )
    return min(rules, key=lambda each: each.key, default=None)


def _has_service(rule: SecurityGroupRule, packet: PacketIn) -> bool:
    protocol, low, high = protocol_number(rule.protocol), rule.port_range_min, rule.port_range_max
    if protocol not in (ANY_PROTOCOL, packet["protocol"]):
        return False
    if protocol == ANY_PROTOCOL or low is None:
        return True
    if high is None or protocol in ICMP_PROTOCOLS:
        return low == packet["message_type"] and high in (None, packet["service"])
    return low <= packet["service"] <= high


def _has_peer(view: View, rule: SecurityGroupRule, packet: PacketIn) -> bool:
    if rule.remote_group_id:
        if view.find(_WITH_ADDRESS, (rule.remote_group_id, packet.address)):
            return True
        members = view.all(_WITH_PAIRS, rule.remote_group_id)
        prefixes = tuple(pair.ip_address for port in members for pair in port.allowed_address_pairs)
    elif rule.remote_address_group_id:
        prefixes = view.need(AddressGroup, rule.remote_address_group_id).addresses
    elif rule.normalized_cidr:
        value, mask = ADDRESS.parse(rule.normalized_cidr)
        return packet[ADDRESS.name] & mask == value
    else:
        return True
    blocks, masks = _parsed(prefixes)
    return any(Masked(packet[ADDRESS.name] & mask, mask) in blocks for mask in masks)


@lru_cache(maxsize=256)
def _parsed(prefixes: tuple[str, ...]) -> tuple[frozenset[Masked], frozenset[int]]:
    blocks = frozenset(map(ADDRESS.parse, prefixes))
    return blocks, frozenset(each.mask for each in blocks)
