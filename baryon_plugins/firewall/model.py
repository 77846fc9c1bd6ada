"""Groups put two ordered policies of rules on ports."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from controller.model.declaration import ADMIN, USER, Rows, attribute, declare
from controller.model.protocols import NUMBERS, Protocol, protocol_number
from controller.model.quota import ListQuota, give_list_quota, give_quota
from controller.model.record import Record
from controller.model.resource import Resource
from controller.model.values import ANY_CASE, DISTINCT, NULL_IS_EMPTY, AddressOrCidr, Id, IpVersion, Text

ALLOW, DENY, REJECT = "allow", "deny", "reject"
INACTIVE, PENDING_CREATE = "INACTIVE", "PENDING_CREATE"
MAX_RULES = MAX_PORTS = 1000
_LAST_PORT = 65535


def port_bounds(text: str) -> tuple[int, int]:
    low, _, high = text.partition(":")
    return int(low), int(high or low)


def _port_range(value: object) -> str:
    text = str(value).strip()
    if not re.fullmatch(r"[0-9]{1,5}(:[0-9]{1,5})?", text):
        raise ValueError(f"{text[:40]!r} is neither a port, such as 80, nor a range, such as 80:90")
    low, high = port_bounds(text)
    if not 1 <= low <= high <= _LAST_PORT:
        raise ValueError(f"Invalid value for port {text}: ports are from 1 to {_LAST_PORT}, the lower first")
    return str(low) if low == high else f"{low}:{high}"


PortRange = Annotated[str, BeforeValidator(_port_range), Field(examples=["80", "8000:8080"])]


@dataclass(frozen=True, slots=True, kw_only=True)
class Shareable(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    shared: bool = attribute(False, create=ADMIN, update=ADMIN)

    def serves(self, project_id: str) -> bool:
        return self.shared or self.project_id == project_id


@declare("firewall_rule")
class FirewallRule(Shareable):
    action: Annotated[Literal["allow", "deny", "reject"], ANY_CASE] = attribute(
        DENY, create=USER, update=USER
    )
    enabled: bool = attribute(True, create=USER, update=USER)
    ip_version: IpVersion = attribute(4, create=USER, update=USER)
    protocol: Protocol | None = attribute(None, create=USER, update=USER)
    source_ip_address: AddressOrCidr | None = attribute(None, create=USER, update=USER)
    destination_ip_address: AddressOrCidr | None = attribute(None, create=USER, update=USER)
    source_port: PortRange | None = attribute(None, create=USER, update=USER)
    destination_port: PortRange | None = attribute(None, create=USER, update=USER)

    class Unstored:
        # The policies that have it and, if that is one, its place there from 1.
        firewall_policy_id: tuple[str, ...] | None = attribute()
        position: int | None = attribute()

    @property
    def ip_protocol(self) -> int:
        """Over IPv6, `icmp` means ICMPv6."""
        number = protocol_number(self.protocol)
        return NUMBERS["ipv6-icmp"] if (self.ip_version, number) == (6, NUMBERS["icmp"]) else number


@declare("firewall_policy", "firewall_policies")
class FirewallPolicy(Shareable):
    part_of = ("firewall_rules",)
    firewall_rules: Annotated[tuple[Id, ...], Field(max_length=MAX_RULES), NULL_IS_EMPTY, DISTINCT] = (
        attribute((), create=USER, update=USER, rows=Rows(references={"value": "firewall_rules"}))
    )
    audited: bool = attribute(False, create=USER, update=USER)


@declare("firewall_group")
class FirewallGroup(Shareable):
    admin_state_up: bool = attribute(True, create=USER, update=USER)
    status: str = attribute(INACTIVE)
    ingress_firewall_policy_id: Id | None = attribute(
        None, create=USER, update=USER, references="firewall_policies"
    )
    egress_firewall_policy_id: Id | None = attribute(
        None, create=USER, update=USER, references="firewall_policies"
    )
    ports: Annotated[tuple[Id, ...], Field(max_length=MAX_PORTS), NULL_IS_EMPTY, DISTINCT] = attribute(
        (), create=USER, update=USER, rows=Rows(unique=("value",), references={"value": "ports"})
    )

    def policy_id(self, *, ingress: bool) -> str | None:
        return self.ingress_firewall_policy_id if ingress else self.egress_firewall_policy_id

    @property
    def policy_ids(self) -> set[str]:
        return {each for each in (self.ingress_firewall_policy_id, self.egress_firewall_policy_id) if each}


@dataclass(frozen=True, slots=True, kw_only=True)
class Guard(Record):
    """What a port's group asks of it, as the engine works it out. The id is the port's."""

    part_of = ("group_id", "router_id", "ingress_policy_id", "egress_policy_id")
    key: int
    # The port's.
    project_id: str
    group_id: str
    # Empty for a guest's port.
    router_id: str
    enabled: bool
    ingress_policy_id: str | None
    egress_policy_id: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class FirewallRouter(Record):
    """The one node that routes for a router with a firewall. The id is the router's."""

    key: int
    node_id: str


give_quota(FirewallGroup, 10)
give_quota(FirewallPolicy, 10)
give_quota(FirewallRule, 100)
give_list_quota("firewall_policy_rule", ListQuota(FirewallPolicy, "firewall_rules", "firewall_rule"), 200)
