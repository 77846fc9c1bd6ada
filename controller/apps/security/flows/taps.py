"""What port security and security groups show to flow logs and captures."""

from collections.abc import Callable, Iterable, Iterator

from controller.apps.security.flows import tables as own
from controller.apps.security.flows.exemptions import exempt_unicast
from controller.apps.security.flows.gates import filter_packets
from controller.apps.security.flows.matching import allowing_rule
from controller.apps.security.flows.tables import FilterReason
from controller.model.derived import Cloud, LivePort
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.security_group import INGRESS, SecurityGroup, SecurityGroupRule
from controller.pipeline import tables as t
from controller.pipeline import values as v
from controller.pipeline.actions import OutputTo
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import Reason
from controller.pipeline.fields import OUTLET
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Index, View, app
from controller.pipeline.table import Priority
from controller.pipeline.taps import TAPPING, Captured, Filter, TapEvent, report, tap, tap_drops
from controller.pipeline.traffic import ETH_TYPES, SERVERS_ONLY

_FILTERED = Index(
    Port, lambda port: [(port.project_id, each) for each in (None, *port.security_groups) if port.filtered]
)
_DELIVERED = report(TapEvent.PASSED, arriving=True)


class SecurityGroups(Filter):
    number, group = 0, SecurityGroup
    reasons = (*FilterReason, Reason.NOT_IP, Reason.INVALID_CONNECTION)

    def joins(self, group: SecurityGroup, port: Port) -> bool:
        return group.id in port.security_groups

    def groups(self, view: View, port: Port) -> list[Resource]:
        return [group for each in port.security_groups if (group := view.get(SecurityGroup, each))]

    def ports(self, view: View, project_id: str, group_id: str | None) -> list[str]:
        return view.find(_FILTERED, (project_id, group_id))

    def node(self, view: View, port_id: str) -> str | None:
        return at.node_id if (at := view.get(Attachment, port_id)) else None

    def rule(self, view: View, packet: PacketIn, group: SecurityGroup) -> Resource | None:
        return allowing_rule(view, packet, group) if packet["tap_event"] == TapEvent.ALLOWED else None

    def describe(self, rule: SecurityGroupRule, name_of: Callable[[str], str]) -> str:
        low, high = rule.port_range_min, rule.port_range_max
        ports = "" if low is None else f"/{low}" if high in (None, low) else f"/{low}-{high}"
        remote = name_of(rule.remote_id) if rule.remote_id else rule.normalized_cidr or "anywhere"
        return f"{rule.protocol or 'all'}{ports} {'from' if rule.direction == INGRESS else 'to'} {remote}"


GROUPS = SecurityGroups()


def _flows(parcels: Iterable[Parcel]) -> Iterator[Flow]:
    return (item for parcel in parcels for item in parcel.items if isinstance(item, Flow))


def _delivers(flow: Flow) -> bool:
    return OutputTo(OUTLET) in flow.actions


def _drops() -> Iterator[Flow]:
    """Never a stray fragment, which is another port's: the flows that screen those stand higher."""
    for kind in SERVERS_ONLY:
        rogue = GROUPS.dropped(FilterReason.ROGUE_SERVER)
        yield tap_drops(t.PORT_SECURITY, Match(**kind), Priority.OVERRIDE, rogue)
    for table in (t.PORT_SECURITY, own.EGRESS, t.INGRESS):
        not_ip = GROUPS.dropped(Reason.NOT_IP, arriving=table is t.INGRESS)
        yield tap_drops(table, Match(), Priority.MISS, not_ip)
    invalid, unfit = v.ct_state(invalid=True), GROUPS.dropped(Reason.INVALID_CONNECTION)
    yield tap_drops(own.ACL_VERDICT, Match(ct_state=invalid), Priority.EXCEPTION, unfit)
    yield tap_drops(own.COMMITTED, Match(), Priority.MISS, unfit)
    for eth_type in ETH_TYPES.values():  # `offload` has flows of its own for these
        match = Match(eth_type=eth_type, ip_proto=v.TCP, ct_state=invalid)
        yield tap_drops(own.ACL_VERDICT, match, Priority.OVERRIDE, unfit)
    for match, reason in (
        (Match(forged=True), FilterReason.FORGED_SOURCE),
        (Match(forged=False, ingress=False), FilterReason.NO_EGRESS_RULE),
        (Match(forged=False, ingress=True), FilterReason.NO_INGRESS_RULE),
    ):
        yield tap_drops(own.DENIED, match, Priority.NORMAL, GROUPS.dropped(reason))


@app(Cloud)
def tap_filters(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """A flood is spared, since it may visit only three tables for each port."""
    yield TAPPING.gets(*_drops())
    for flow in _flows(filter_packets.function(view, cloud)):
        delivered = [_DELIVERED] if _delivers(flow) else []
        if flow.table is t.ALLOWED:
            yield TAPPING.gets(tap(flow, GROUPS.allowed(), *delivered, flooded=False))
        elif delivered:
            yield TAPPING.gets(tap(flow, *delivered))


@app(Captured)
def tap_port(view: View, captured: Captured) -> Iterator[Parcel]:
    """Its floods, and the offers of its network's DHCP servers."""
    live = view.need(LivePort, captured.id)
    here, offered = node(live.node_id), {"guest": live.key, "arriving": True, "flooded": True}
    for flow in _flows(filter_packets.function(view, Cloud())):
        if flow.table is t.ALLOWED and flow.match == Match(arriving=True):
            yield here.gets(tap(flow, _DELIVERED, **offered))
        elif flow.table is own.DENIED:
            yield here.gets(tap(flow, GROUPS.dropped(FilterReason.NO_INGRESS_RULE), **offered))
    for subnet in view.all(SUBNETS_BY_NETWORK, live.network_id):
        offers = filter(_delivers, _flows(exempt_unicast.function(view, subnet)))
        yield here.gets(*(tap(flow, _DELIVERED, guest=live.key) for flow in offers))
