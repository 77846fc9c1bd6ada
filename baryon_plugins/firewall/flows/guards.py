"""Which ports have a firewall, where their routers route, and each group's status."""

from baryon_plugins.firewall.model import INACTIVE, FirewallGroup, FirewallRouter, Guard
from controller.model.derived import Centralised, Verdict
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.pipeline.health import why_in_error
from controller.pipeline.indexes import INTERFACES
from controller.pipeline.program import Index, View, rule

_GROUPS_BY_PORT = Index(FirewallGroup, lambda group: group.ports)
_GUARDED_ROUTERS = Index(Guard, lambda guard: [guard.router_id], lambda guard: guard.router_id)


@rule(Guard, Port)
def guard_port(view: View, port_id: str) -> Guard | None:
    """A port's flows read this and not the group, so that another port of the group costs them nothing."""
    for group in view.all(_GROUPS_BY_PORT, port_id):
        port = view.need(Port, port_id)
        return Guard(
            id=port_id,
            key=port.key,
            project_id=port.project_id,
            group_id=group.id,
            router_id=port.device_id if role_of(port.device_owner) else "",
            enabled=group.admin_state_up,
            ingress_policy_id=group.ingress_firewall_policy_id,
            egress_policy_id=group.egress_firewall_policy_id,
        )
    return None


@rule(Centralised, Guard)
def centralise(view: View, port_id: str) -> Centralised | None:
    """Conntrack must see both directions of a connection."""
    router_id = view.need(Guard, port_id).router_id
    return Centralised(id=port_id, router_id=router_id) if router_id else None


@rule(FirewallRouter, Router)
def firewall_router(view: View, router_id: str) -> FirewallRouter | None:
    if not view.find(_GUARDED_ROUTERS, router_id):
        return None
    router = view.need(Router, router_id)
    for port_id in (router.gw_port_id or "", *view.find(INTERFACES, router_id)):
        if attachment := view.get(Attachment, port_id):
            return FirewallRouter(id=router_id, key=router.key, node_id=attachment.node_id)
    return None


@rule(Verdict, FirewallGroup)
def group_verdict(view: View, group_id: str) -> Verdict:
    def verdict(status: str, reason: str = "") -> Verdict:
        return Verdict(id=group_id, model=FirewallGroup, status=status, reason=reason)

    group = view.need(FirewallGroup, group_id)
    if not group.admin_state_up:
        return verdict(DOWN, "it is disabled")
    if not group.ports:
        return verdict(INACTIVE, "it has no ports")
    routers = {view.need(Guard, port_id).router_id for port_id in group.ports}
    for part in (*sorted(group.policy_ids | routers), *group.ports):
        if reason := why_in_error(view, part):
            return verdict(ERROR, reason)
    return verdict(ACTIVE)
