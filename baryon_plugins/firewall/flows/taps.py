"""What the firewall shows to flow logs and captures. The rule that matched has left its key in `mac`."""

from collections.abc import Callable, Iterator

from baryon_plugins.firewall.flows.ports import apply_rule_actions, flood_gate
from baryon_plugins.firewall.flows.routers import check_routed
from baryon_plugins.firewall.flows.tables import FLOOD_OUTCOME, OUTCOME, RuleAction, Stopped
from baryon_plugins.firewall.model import FirewallGroup, FirewallRouter, FirewallRule, Guard
from controller.model.derived import Cloud, LivePort
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import Resource
from controller.pipeline.actions import Clone, Resubmit, assign
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Index, View, app
from controller.pipeline.table import Priority
from controller.pipeline.taps import TAPPING, Captured, Filter, TapEvent, report, tap, tap_drops
from controller.pipeline.values import ct_state

_RULES_BY_KEY = Index(FirewallRule, lambda rule: [rule.key])
_GUARDS = Index(Guard, lambda guard: [(guard.project_id, None), (guard.project_id, guard.group_id)])
_STOPS = {
    RuleAction.NONE: Stopped.FIREWALL_NO_RULE,
    RuleAction.DENY: Stopped.FIREWALL_DENIED,
    RuleAction.REJECT: Stopped.FIREWALL_REJECTED,
}


class Firewalls(Filter):
    number, group, judges_routers = 1, FirewallGroup, True
    reasons = (*_STOPS.values(), Reason.INVALID_CONNECTION)

    def joins(self, group: FirewallGroup, port: Port) -> bool:
        return port.id in group.ports

    def groups(self, view: View, port: Port) -> list[Resource]:
        return [view.need(FirewallGroup, guard.group_id)] if (guard := view.get(Guard, port.id)) else []

    def ports(self, view: View, project_id: str, group_id: str | None) -> list[str]:
        return view.find(_GUARDS, (project_id, group_id))

    def node(self, view: View, port_id: str) -> str | None:
        if not (guard := view.get(Guard, port_id)):
            return None
        at = view.get(FirewallRouter, guard.router_id) if guard.router_id else view.get(Attachment, port_id)
        return at.node_id if at else None

    def rule(self, view: View, packet: PacketIn, group: FirewallGroup) -> Resource | None:
        return next(iter(view.all(_RULES_BY_KEY, packet["mac"])), None) if packet["rule_action"] else None

    def describe(self, rule: FirewallRule, name_of: Callable[[str], str]) -> str:
        def end(address: str | None, ports: str | None) -> str:
            return (address or "anywhere") + (f" port {ports}" if ports else "")

        source = end(rule.source_ip_address, rule.source_port)
        destination = end(rule.destination_ip_address, rule.destination_port)
        return f"{rule.protocol or 'all'} from {source} to {destination}"

    def reason(self, view: View, packet: PacketIn, port: Port) -> DropReason:
        guard = view.get(Guard, port.id)
        return (
            Stopped.FIREWALL_DISABLED if guard and not guard.enabled else super().reason(view, packet, port)
        )


FIREWALLS = Firewalls()


@app(Cloud)
def tap_outcomes(view: View, cloud: Cloud) -> Iterator[Parcel]:
    for parcel in (*apply_rule_actions.function(view, cloud), *check_routed.function(view, cloud)):
        for flow in (each for each in parcel.items if isinstance(each, Flow) and each.table is OUTCOME):
            if flow.match["rule_action"] == RuleAction.ALLOW:
                yield TAPPING.gets(tap(flow, FIREWALLS.allowed()))
    for action, reason in _STOPS.items():
        yield TAPPING.gets(
            tap_drops(OUTCOME, Match(rule_action=action), Priority.NORMAL, FIREWALLS.dropped(reason))
        )
    unmatched = Match(rule_action=RuleAction.NONE, ct_state=ct_state(invalid=True))
    invalid = FIREWALLS.dropped(Reason.INVALID_CONNECTION)
    yield TAPPING.gets(tap_drops(OUTCOME, unmatched, Priority.EXCEPTION, invalid))


@app(Captured)
def tap_floods(view: View, captured: Captured) -> Iterator[Parcel]:
    live, gate = view.need(LivePort, captured.id), flood_gate(view, view.need(Guard, captured.id))
    tell = Clone((*assign(guest=live.key), Resubmit(FLOOD_OUTCOME)))
    undecided = assign(rule_action=RuleAction.NONE)
    yield node(live.node_id).gets(
        Flow(gate.table, gate.match, undecided, gate.actions, tell, priority=gate.priority + 1),
        Flow(FLOOD_OUTCOME, Match(rule_action=RuleAction.ALLOW), report(TapEvent.PASSED)),
        *(
            Flow(FLOOD_OUTCOME, Match(rule_action=each), FIREWALLS.dropped(why))
            for each, why in _STOPS.items()
        ),
    )
