"""Policies, their rules, and what they are attached to."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from controller.model.declaration import ADMIN, NOBODY, USER, attribute, declare
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.model.record import Record
from controller.model.resource import Bare, Resource
from controller.model.router import Router
from controller.model.values import ANY_CASE, Id, Text, not_boolean

# As the guest or the router sees it.
EGRESS, INGRESS = DIRECTIONS = "egress", "ingress"
LARGEST_AMOUNT = 2**31 - 1
_Marks = Literal[0, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 44, 46, 48, 56]
DSCP_MARKS: tuple[int, ...] = get_args(_Marks)
_MARKS_BY_TEXT = {str(mark): mark for mark in DSCP_MARKS}


def _mark(value: object) -> object:
    return _MARKS_BY_TEXT.get(value, value) if isinstance(value, str) else not_boolean(value)


Amount = Annotated[int, Field(ge=0, le=LARGEST_AMOUNT), BeforeValidator(not_boolean)]
Direction = Annotated[Literal["egress", "ingress"], ANY_CASE]
DscpMark = Annotated[_Marks, BeforeValidator(_mark)]


@declare("qos_policy", "qos_policies")
class QosPolicy(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    shared: bool = attribute(False, create=USER, update=USER)
    # Its project's new networks get it.
    is_default: bool = attribute(False, create=USER, update=USER)

    class Unstored:
        rules: tuple[dict[str, Any], ...] = attribute()


@dataclass(frozen=True, slots=True, kw_only=True)
class QosRule(Bare):
    project_id: str = attribute("", read=NOBODY)
    qos_policy_id: Id = attribute(references="qos_policies")


@declare("bandwidth_limit_rule", unique=(("qos_policy_id", "direction"),))
class BandwidthLimitRule(QosRule):
    max_kbps: Amount = attribute(create=ADMIN, update=ADMIN, required=True)
    # In kilobits, whatever its name says.
    max_burst_kbps: Amount = attribute(0, create=USER, update=USER)
    direction: Direction = attribute(EGRESS, create=USER, update=USER)


@declare("packet_rate_limit_rule", unique=(("qos_policy_id", "direction"),))
class PacketRateLimitRule(QosRule):
    max_kpps: Amount = attribute(create=ADMIN, update=ADMIN, required=True)
    # In thousands of packets.
    max_burst_kpps: Amount = attribute(0, create=USER, update=USER)
    direction: Direction = attribute(EGRESS, create=USER, update=USER)


@declare("dscp_marking_rule", unique=(("qos_policy_id",),))
class DscpMarkingRule(QosRule):
    dscp_mark: DscpMark = attribute(create=ADMIN, update=ADMIN, required=True)


RULE_TYPES: dict[str, type[QosRule]] = {
    "bandwidth_limit": BandwidthLimitRule,
    "dscp_marking": DscpMarkingRule,
    "packet_rate_limit": PacketRateLimitRule,
}


@declare("qos_rule_type", view=True)
class QosRuleType(Bare):
    project_id: str = attribute("", read=NOBODY)
    type: str = attribute()

    class Unstored:
        drivers: tuple[dict[str, Any], ...] = attribute()


@dataclass(frozen=True, slots=True, kw_only=True)
class Binding(Record):
    """A resource has a policy. The id is the resource's."""

    qos_policy_id: Id | None = attribute(None, create=USER, update=USER, references="qos_policies")


@declare("qos_network_binding", extends=Network)
class NetworkBinding(Binding):
    pass


@declare("qos_port_binding", extends=Port)
class PortBinding(Binding):
    class Unstored:
        qos_network_policy_id: Id | None = attribute()


@declare("qos_floatingip_binding", extends=FloatingIp)
class FloatingIpBinding(Binding):
    class Unstored:
        qos_network_policy_id: Id | None = attribute()


@declare("qos_gateway_binding", extends=Router)
class GatewayBinding(Binding):
    qos_policy_id: Id | None = attribute(
        None,
        api_name="external_gateway_info.qos_policy_id",
        create=USER,
        update=USER,
        references="qos_policies",
    )


BINDINGS: dict[str, type[Binding]] = {
    "network": NetworkBinding,
    "port": PortBinding,
    "floating IP": FloatingIpBinding,
    "router": GatewayBinding,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class EffectivePolicy(Record):
    """The one policy in force on a port, and where. The id is the port's. It is never stored."""

    part_of = ("policy_id",)
    policy_id: str
    node_id: str
    key: int
    mtu: int
