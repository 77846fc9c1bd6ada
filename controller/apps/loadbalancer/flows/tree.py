"""A load balancer with all of its parts, as rules read it."""

from controller.apps.loadbalancer.model import (
    BACKEND_OWNER,
    HealthMonitor,
    L7Policy,
    L7Rule,
    Listener,
    LoadBalancer,
    Member,
    Pool,
    Tree,
)
from controller.model.port import Port
from controller.pipeline.program import Index, View

LISTENERS = Index(Listener, lambda listener: [listener.loadbalancer_id])
POOLS = Index(Pool, lambda pool: [pool.loadbalancer_id])
MEMBERS = Index(Member, lambda member: [member.pool_id])
BACKEND_PORTS = Index(Port, lambda port: [port.device_id] if port.device_owner == BACKEND_OWNER else [])
MONITORS = Index(HealthMonitor, lambda monitor: [monitor.loadbalancer_id])
_POLICIES = Index(L7Policy, lambda policy: [policy.loadbalancer_id])
_RULES = Index(L7Rule, lambda rule: [rule.loadbalancer_id])


def tree_of(view: View, balancer_id: str) -> Tree:
    pools = {pool.id: pool for pool in view.all(POOLS, balancer_id)}
    policies: dict[str, list[L7Policy]] = {}
    for policy in sorted(view.all(_POLICIES, balancer_id), key=lambda policy: policy.position):
        policies.setdefault(policy.listener_id, []).append(policy)
    rules: dict[str, list[L7Rule]] = {}
    for rule in view.all(_RULES, balancer_id):
        rules.setdefault(rule.l7policy_id, []).append(rule)
    return Tree(
        view.need(LoadBalancer, balancer_id),
        view.all(LISTENERS, balancer_id),
        pools,
        {pool_id: view.all(MEMBERS, pool_id) for pool_id in pools},
        {monitor.pool_id: monitor for monitor in view.all(MONITORS, balancer_id)},
        policies,
        rules,
    )
