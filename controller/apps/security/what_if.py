"""What what-if can judge of security groups."""

from collections.abc import Sequence, Set

from controller.model.judged import Concern, Judged
from controller.model.port import Port
from controller.model.protocols import ICMP_PROTOCOLS, protocol_number
from controller.model.security_group import AddressGroup, SecurityGroup, SecurityGroupRule
from controller.pipeline.program import Index, View
from controller.pipeline.values import SCTP

# By IP version: type and code.
_PINGS = {4: (8, 0), 6: (128, 0)}
_GROUPS_NAMING = Index(
    SecurityGroupRule,
    lambda rule: [rule.remote_id] if rule.remote_address_group_id else [],
    lambda rule: rule.security_group_id,
)


def _caveat(rule: SecurityGroupRule) -> str:
    protocol, low, high = protocol_number(rule.protocol), rule.port_range_min, rule.port_range_max
    if low is None:
        return ""
    if protocol in ICMP_PROTOCOLS and (low, high or 0) != _PINGS[rule.ip_version]:
        return "names other ICMP than a ping"
    return "names ports of SCTP" if protocol == SCTP else ""


def _ports_in(group_ids: Set[str], ports: Sequence[Port]) -> frozenset[str]:
    return frozenset(each.id for each in ports if not group_ids.isdisjoint(each.security_groups))


def _of_rule(view: View, rule: SecurityGroupRule, ports: Sequence[Port]) -> Concern:
    numbers = rule.port_range_min or 0, rule.port_range_max or 65535
    users = _ports_in({rule.security_group_id}, ports)
    return Concern(users, rule.ip_version, protocol_number(rule.protocol), numbers)


def _of_group(view: View, group: SecurityGroup, ports: Sequence[Port]) -> Concern:
    return Concern(_ports_in({group.id}, ports))


def _of_addresses(view: View, group: AddressGroup, ports: Sequence[Port]) -> Concern:
    return Concern(_ports_in(set(view.find(_GROUPS_NAMING, group.id)), ports))


JUDGED = [
    Judged(SecurityGroup, "stateful", concerns=_of_group),
    Judged(SecurityGroupRule, plain="remote_ip_prefix", caveat=_caveat, concerns=_of_rule),
    Judged(AddressGroup, "addresses", concerns=_of_addresses),
]
