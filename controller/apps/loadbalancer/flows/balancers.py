"""What the shim should run for each load balancer, and the true statuses of all its parts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from controller.apps.loadbalancer import model as lb
from controller.apps.loadbalancer.flows import haproxy, probes
from controller.apps.loadbalancer.flows.backends import UNREACHED
from controller.apps.loadbalancer.flows.haproxy import DAEMON, backend_name, stamp_of
from controller.apps.loadbalancer.flows.tree import BACKEND_PORTS, tree_of
from controller.apps.loadbalancer.model import LoadBalancer, Member, Tree
from controller.model.derived import LivePort, Verdict
from controller.model.port import Port
from controller.model.record import Record
from controller.model.resource import ACTIVE, ERROR
from controller.model.shim import NamespaceState, ShimService
from controller.pipeline.health import is_dead, why_in_error
from controller.pipeline.indexes import NODE_BY_NAME
from controller.pipeline.ports import why_closed
from controller.pipeline.program import View, rule
from controller.pipeline.shims import has_live_shim

# Stands beside the sections of which the daemons report.
_UNREACHED = "unreached"


@dataclass(frozen=True, slots=True, kw_only=True)
class BalancerHealth(Record):
    """How a load balancer fares. The id is its own. There is none while a change is on its way."""

    status: str
    reason: str = ""
    node_id: str = ""
    # By the id of the load balancer or a part. What is left out is OFFLINE.
    operating: Mapping[str, str]
    # By member, why it fails its checks.
    failing: Mapping[str, str] = field(default_factory=dict)
    # By part, why haproxy runs without it.
    refused: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class BalancingVerdict(Verdict):
    operating_status: str
    generation: int

    def applied_to(self, resource: Any) -> Any:
        if resource.generation != self.generation:
            return resource
        return replace(
            resource, status=self.status, operating_status=self.operating_status, status_reason=self.reason
        )


@rule(ShimService, LoadBalancer)
def configure(view: View, balancer_id: str) -> ShimService:
    tree = tree_of(view, balancer_id)
    daemons = haproxy.instructions(view, tree) if haproxy.is_needed(tree) else {}
    if checks := probes.checks(tree):
        daemons[probes.DAEMON] = probes.Probes(checks)
    further = tuple(view.find(BACKEND_PORTS, balancer_id))
    return ShimService(
        id=balancer_id, port_id=tree.balancer.vip_port_id, daemons=daemons, further_port_ids=further
    )


@rule(BalancerHealth, LoadBalancer)
def assess_health(view: View, balancer_id: str) -> BalancerHealth | None:
    tree = tree_of(view, balancer_id)
    port = view.need(Port, tree.balancer.vip_port_id)
    node_id = next(iter(view.find(NODE_BY_NAME, port.host_id.lower())), None)
    failed = dict.fromkeys(_operating(tree, {}), ERROR)
    if node_id is None or is_dead(view, node_id):
        reason = f"{port.host_id} does not answer" if node_id else "no shim can run it"
        return BalancerHealth(id=balancer_id, status=ERROR, reason=reason, operating=failed)
    further = view.all(BACKEND_PORTS, balancer_id)
    unplugged = (_why_unplugged(view, each, node_id) for each in further)
    if closed := why_closed(view, port, node_id) or next(filter(None, unplugged), ""):
        return BalancerHealth(id=balancer_id, status=ERROR, reason=closed, operating=failed)
    state = view.get(NamespaceState, port.id)
    rows = {(proxy, server): status for proxy, server, status in state.statuses} if state else {}
    config = view.need(ShimService, balancer_id).daemons.get(DAEMON)
    # An haproxy outlives its shim, and a file that it refuses.
    is_checked = bool(rows) or config is None
    rows |= {(_UNREACHED, each.id): f"DOWN: {each.reason}" for each in view.all(UNREACHED, balancer_id)}
    operating = _operating(tree, rows) if is_checked else failed
    if not has_live_shim(view, node_id):
        reason = f"the shim of {port.host_id} does not answer"
        return BalancerHealth(id=balancer_id, status=ERROR, reason=reason, operating=operating)
    if view.need(ShimService, balancer_id).daemons.get(haproxy.WAITS):
        return None
    refused = dict(state.refused) if state and state.current else {}
    parts = {id_: refused.pop(id_) for id_ in list(refused) if tree.has(id_)}
    parts |= {id_: why for id_, why in haproxy.unread_secrets(view, tree).items() if id_ in parts}
    if parts and operating.get(balancer_id) == lb.ONLINE:
        operating[balancer_id] = lb.DEGRADED
    if state and state.current and (reason := state.problem or "; ".join(refused.values())):
        return BalancerHealth(id=balancer_id, status=ERROR, reason=reason, operating=operating)
    runs = (stamp_of(config), "BACKEND") in rows if config else state and state.current
    if runs and all(view.need(LivePort, each.id).node_id == node_id for each in (port, *further)):
        failing = {item: why for (_, item), status in rows.items() if (why := status.partition(": ")[2])}
        return BalancerHealth(
            id=balancer_id,
            status=ACTIVE,
            node_id=node_id,
            operating=operating,
            failing=failing,
            refused=parts,
        )
    return None


def _why_unplugged(view: View, port: Port, node_id: str) -> str:
    state = view.get(NamespaceState, port.id)
    why = why_closed(view, port, node_id) or (state.problem if state and state.current else "")
    return why and f"port {port.id}, which leads to members: {why}"


def _operating(tree: Tree, rows: Mapping[tuple[str, str], str]) -> dict[str, str]:
    statuses, listeners = {each.id: lb.ONLINE for each in tree.enabled_settings()}, tree.open_listeners()
    backends: dict[str, str] = {}
    for listener in listeners:
        pools = tree.pools_behind(listener)
        for pool in pools:
            if (backend := backend_name(listener, pool)) not in backends:
                monitor = tree.working_monitor(pool)
                members = {
                    member.id: _member_status(member, _reported(rows, backend, member), bool(monitor))
                    for member in tree.members[pool.id]
                    if member.admin_state_up
                }
                backends[backend] = _summary(members.values())
                # As in Octavia, only a monitor judges a member. Its reason and its pool show the fault.
                statuses |= {
                    id_: lb.NO_MONITOR if status == ERROR and not monitor else status
                    for id_, status in members.items()
                }
            statuses[pool.id] = backends[backend]
        statuses[listener.id] = _summary(statuses[pool.id] for pool in pools)
    if tree.balancer.admin_state_up:
        statuses[tree.balancer.id] = _summary(statuses[listener.id] for listener in listeners)
    return statuses


def _reported(rows: Mapping[tuple[str, str], str], backend: str, member: Member) -> str:
    found = (rows.get((section, member.id)) for section in (_UNREACHED, probes.DAEMON, backend))
    return next(filter(None, found), "")


def _member_status(member: Member, reported: str, monitored: bool) -> str:
    if reported.startswith("DOWN"):
        return ERROR
    if member.weight == 0:
        return lb.DRAINING
    return lb.ONLINE if monitored else lb.NO_MONITOR


def _summary(statuses: Iterable[str]) -> str:
    distinct = set(statuses)
    if distinct == {ERROR}:
        return ERROR
    return lb.DEGRADED if distinct & {ERROR, lb.DEGRADED} else lb.ONLINE


def _verdict(view: View, resource: lb.Balancing, balancer_id: str) -> Verdict:
    health = view.need(BalancerHealth, balancer_id)
    refusal = health.refused.get(resource.id) or why_in_error(view, resource.id)
    return BalancingVerdict(
        id=resource.id,
        model=type(resource),
        status=ERROR if refusal else health.status,
        reason=refusal or health.reason or health.failing.get(resource.id, ""),
        node_id=health.node_id,
        operating_status=ERROR if refusal else health.operating.get(resource.id, lb.OFFLINE),
        generation=resource.generation,
    )


@rule(Verdict, LoadBalancer)
def balancer_verdict(view: View, balancer_id: str) -> Verdict:
    return _verdict(view, view.need(LoadBalancer, balancer_id), balancer_id)


@rule(Verdict, *lb.PARTS)
def part_verdict(view: View, part_id: str) -> Verdict | None:
    part = next(filter(None, (view.get(model, part_id) for model in lb.PARTS)), None)
    return _verdict(view, part, part.loadbalancer_id) if part else None
