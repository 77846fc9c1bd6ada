"""The rules of security groups: which make sense, and which say the same."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from ipaddress import ip_network

from controller.model.errors import BadRequest, Conflict
from controller.model.protocols import ICMP_PROTOCOLS, IPV6_PROTOCOLS, PORT_PROTOCOLS, protocol_number
from controller.model.security_group import AddressGroup, SecurityGroup, SecurityGroupRule
from controller.services.service import Service
from controller.services.validation import Values

_ICMP_IN_IPV6 = {"icmp": "ipv6-icmp", "icmpv6": "ipv6-icmp", "1": "58"}
_EVERY_PORT = (1, 65535)


class SecurityGroupRuleService(Service[SecurityGroupRule]):
    model = SecurityGroupRule
    paths = ("/v2.0/security-group-rules",)
    extensions = (
        ("security-groups-remote-address-group", "Remote address group id field for security group rules"),
        ("security-groups-normalized-cidr", "Normalized CIDR field for security group rules"),
        ("security-groups-rules-belongs-to-default-sg", "Security group rule belongs to the default group"),
    )
    operations = frozenset({"list", "show", "create", "delete"})
    belongs_to = "security_group_id"

    def owners(self, resource: SecurityGroupRule) -> Sequence[str]:
        return [self.parent_of(resource).project_id]

    def store_new(self, requests: Sequence[Values]) -> list[SecurityGroupRule]:
        group_id, *others = {values["security_group_id"] for values in requests}
        if others:
            message = "One request adds rules to one security group. Send a request for each."
            raise BadRequest("SecurityGroupNotSingleGroupRules", message)
        group = self.context.service(SecurityGroup).get_to_change(group_id, self.permission("create"))
        rules = [
            self.build(each | {"belongs_to_default_sg": group.default_of is not None}) for each in requests
        ]
        if len(set(map(meaning, rules))) < len(rules):
            raise Conflict("DuplicateSecurityGroupRuleInPost", "The request has the same rule twice.")
        held = {meaning(rule): rule for rule in self.tx.find(SecurityGroupRule, security_group_id=group.id)}
        for rule in rules:
            if twin := held.get(meaning(rule)):
                message = f"Security group rule already exists. Rule id is {twin.id}."
                raise Conflict("SecurityGroupRuleExists", message)
        if (SecurityGroup, group.id) not in self.tx.changes:
            self.tx.update([group])  # its rules are part of it, so it has a new revision
        return self.tx.insert(rules)

    def build(self, values: Values) -> SecurityGroupRule:
        rule = SecurityGroupRule(**values)
        if (rule.port_range_min, rule.port_range_max) == _EVERY_PORT:
            rule = replace(rule, port_range_min=None, port_range_max=None)
        if rule.ip_version == 6 and rule.protocol in _ICMP_IN_IPV6:
            rule = replace(rule, protocol=_ICMP_IN_IPV6[rule.protocol])
        if rule.remote_ip_prefix:
            rule = replace(rule, normalized_cidr=str(ip_network(rule.remote_ip_prefix, strict=False)))
        _check_service(rule)
        self._check_remote(rule)
        return rule

    def release(self, resource: SecurityGroupRule) -> None:
        self.tx.update([self.parent_of(resource)])

    def _check_remote(self, rule: SecurityGroupRule) -> None:
        if sum(map(bool, (rule.remote_ip_prefix, rule.remote_group_id, rule.remote_address_group_id))) > 1:
            message = "Give only one of remote_ip_prefix, remote_group_id and remote_address_group_id."
            raise BadRequest("SecurityGroupMultipleRemoteEntites", message)
        if rule.normalized_cidr and ip_network(rule.normalized_cidr).version != rule.ip_version:
            message = f"Conflicting value ethertype {rule.ethertype} for CIDR {rule.remote_ip_prefix}."
            raise BadRequest("SecurityGroupRuleParameterConflict", message)
        if rule.remote_group_id and rule.remote_group_id != rule.security_group_id:
            self.context.service(SecurityGroup).get(rule.remote_group_id)
        if rule.remote_address_group_id:
            self.context.service(AddressGroup).get(rule.remote_address_group_id)


def _check_service(rule: SecurityGroupRule) -> None:
    number, low, high = protocol_number(rule.protocol), rule.port_range_min, rule.port_range_max
    if number in IPV6_PROTOCOLS and rule.ip_version == 4:
        message = f"Invalid ethertype IPv4 for protocol {rule.protocol}. Set ethertype to IPv6."
        raise BadRequest("SecurityGroupEthertypeConflictWithProtocol", message)
    if low is None and high is None:
        return
    if rule.protocol is None:
        raise BadRequest(
            "SecurityGroupProtocolRequiredWithPorts", "Must also specify protocol if port range is given."
        )
    if number in ICMP_PROTOCOLS:
        _check_icmp(low, high)
    elif number not in PORT_PROTOCOLS:
        message = f"Invalid protocol {rule.protocol} for a port range: only tcp, udp and sctp can have one."
        raise BadRequest("SecurityGroupInvalidProtocolForPort", message)
    elif 0 in (low, high):
        raise BadRequest(
            "SecurityGroupInvalidPortValue", "Invalid value for port 0. Ports run from 1 to 65535."
        )
    elif low is None or high is None or low > high:
        message = "For TCP/UDP protocols, port_range_min must be <= port_range_max, and both must be given."
        raise BadRequest("SecurityGroupInvalidPortRange", message)


def _check_icmp(icmp_type: int | None, code: int | None) -> None:
    for name, value in (("type (port_range_min)", icmp_type), ("code (port_range_max)", code)):
        if value is not None and value > 255:
            message = f"Invalid value for ICMP {name} {value}. It must be 0 to 255."
            raise BadRequest("SecurityGroupInvalidIcmpValue", message)
    if icmp_type is None:
        message = f"ICMP code (port-range-max) {code} is provided but ICMP type (port-range-min) is missing."
        raise BadRequest("SecurityGroupMissingIcmpType", message)


def meaning(rule: SecurityGroupRule) -> Hashable:
    """Neutron keeps both of two rules that differ in a prefix's host bits, or in protocol 0 and none."""
    prefix = None if rule.remote_ip_prefix in ("0.0.0.0/0", "::/0") else rule.remote_ip_prefix
    service = rule.protocol and protocol_number(rule.protocol), rule.port_range_min, rule.port_range_max
    return rule.direction, rule.ethertype, service, prefix, rule.remote_id
