"""What a port may send and receive: groups of rules, and the named sets of addresses that rules refer to."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from controller.model.declaration import NOBODY, USER, Holds, attribute, declare
from controller.model.protocols import ANY_IS_NULL, Protocol
from controller.model.resource import Resource
from controller.model.values import (
    ANY_CASE,
    BLANK_IS_NULL,
    NULL_IS_EMPTY,
    Id,
    Prefix,
    Text,
    canonical_uuid,
    not_boolean,
    refused_as,
)

INGRESS, EGRESS = "ingress", "egress"
IP_VERSIONS = {"IPv4": 4, "IPv6": 6}
# In a template, the group that is being made.
PARENT = "PARENT"
MAX_ADDRESSES = 10_000


def _port_number(number: int) -> int:
    if not 0 <= number <= 65535:
        raise ValueError(f"Invalid value for port {number}: it must be from 0 to 65535")
    return number


Ethertype = Annotated[
    Literal["IPv4", "IPv6"],
    BeforeValidator(lambda value: value.lower().replace("ip", "IP") if isinstance(value, str) else value),
    refused_as("SecurityGroupRuleInvalidEtherType"),
]
PortNumber = Annotated[
    int,
    BeforeValidator(not_boolean),
    AfterValidator(_port_number),
    refused_as("SecurityGroupInvalidPortValue"),
]
Prefixes = Annotated[tuple[Prefix, ...], Field(max_length=MAX_ADDRESSES)]
# As in Neutron, any text that is no group's id is a 404.
GroupId = Annotated[Text, ANY_CASE]


def _parent_or_id(text: str) -> str:
    return PARENT if text.upper() == PARENT else canonical_uuid(text)


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleFields(Resource):
    """What a rule lets through."""

    direction: Annotated[Literal["ingress", "egress"], ANY_CASE] = attribute(create=USER, required=True)
    ethertype: Ethertype = attribute("IPv4", create=USER)
    protocol: Annotated[Protocol | None, ANY_IS_NULL, refused_as("SecurityGroupRuleInvalidProtocol")] = (
        attribute(None, create=USER)
    )
    # For ICMP, the type and the code.
    port_range_min: PortNumber | None = attribute(None, create=USER)
    port_range_max: PortNumber | None = attribute(None, create=USER)
    remote_ip_prefix: Annotated[Prefix | None, BLANK_IS_NULL, refused_as("InvalidCIDR")] = attribute(
        None, create=USER
    )
    remote_address_group_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(
        None, create=USER, references="address_groups"
    )


@declare("default_security_group_rule")
class DefaultSecurityGroupRule(RuleFields):
    """A template of a rule that new groups start with."""

    project_id: str = attribute("", read=NOBODY)
    remote_group_id: Annotated[Annotated[str, AfterValidator(_parent_or_id)] | None, BLANK_IS_NULL] = (
        attribute(None, create=USER)
    )
    used_in_default_sg: bool = attribute(False, create=USER)
    used_in_non_default_sg: bool = attribute(True, create=USER)


@declare("security_group_rule")
class SecurityGroupRule(RuleFields):
    part_of = ("security_group_id",)
    security_group_id: GroupId = attribute(create=USER, required=True, references="security_groups")
    normalized_cidr: str | None = attribute(None)
    remote_group_id: Annotated[GroupId | None, BLANK_IS_NULL] = attribute(
        None, create=USER, references="security_groups"
    )
    belongs_to_default_sg: bool = attribute(False)

    @property
    def remote_id(self) -> str:
        """The group or address group that it names, if any."""
        return self.remote_group_id or self.remote_address_group_id or ""

    @property
    def ip_version(self) -> int:
        return IP_VERSIONS[self.ethertype]


@declare("security_group", unique=(("default_of",),))
class SecurityGroup(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    stateful: bool = attribute(True, create=USER, update=USER)
    shared: bool = attribute(False)
    # The project whose ports get this group unless they name others.
    default_of: str | None = attribute(None, read=NOBODY)

    class Unstored:
        security_group_rules: Annotated[tuple[dict[str, Any], ...], Holds("security_group_rule")] = (
            attribute()
        )


@declare("address_group")
class AddressGroup(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    addresses: Annotated[Prefixes, NULL_IS_EMPTY] = attribute((), create=USER)
    shared: bool = attribute(False)
