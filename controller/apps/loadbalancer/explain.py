"""What a trace says of a load balancer: the member that it chose, or why it took no packet."""

from ipaddress import ip_network

from controller.apps.loadbalancer.flows.backends import PROTOCOLS, Backend
from controller.apps.loadbalancer.flows.balancers import BalancerHealth
from controller.apps.loadbalancer.flows.haproxy import RETRIES
from controller.apps.loadbalancer.flows.tables import CHOICE, LINK, UNTRANSLATED, Unserved
from controller.apps.loadbalancer.flows.tree import BACKEND_PORTS, tree_of
from controller.apps.loadbalancer.model import VIP_OWNER, Listener, LoadBalancer, Member, Pool, Tree
from controller.debug.names import Names
from controller.debug.trace import hosts
from controller.debug.trace.causes import CLOUD_FAULT, Why
from controller.debug.trace.hosts import Proxied
from controller.debug.trace.packet import DESTINATION_PORT, SOURCE, Packet
from controller.debug.trace.reasons import Explainers, Scene
from controller.debug.trace.tables import Visit
from controller.model.port import Port
from controller.model.resource import ERROR
from controller.pipeline import fields as f
from controller.pipeline.actions import Ct
from controller.pipeline.values import ct_state

_REPLY = ct_state(reply=True).mask


def _tree_at(names: Names, port: Port | None, packet: Packet) -> Tree | None:
    is_client = port is not None and port.device_owner == VIP_OWNER and not packet.is_icmp
    return tree_of(names.view, port.device_id) if port and is_client else None


def _listener_for(tree: Tree, packet: Packet) -> Listener | None:
    wanted = packet[f.IP_PROTO], packet[DESTINATION_PORT]
    return next(
        (each for each in tree.listeners if (PROTOCOLS[each.transport], each.protocol_port) == wanted), None
    )


def _serving(names: Names, tree: Tree, listener: Listener) -> list[Member]:
    """The members that take new connections, the default pool's first."""
    health = names.view.get(BalancerHealth, tree.balancer.id)
    members = [
        each
        for pool in tree.pools_behind(listener)
        for each in tree.members[pool.id]
        if each.admin_state_up and each.weight and not (health and health.operating.get(each.id) == ERROR)
    ]
    return [each for each in members if not each.backup] or members


def why_unserved(names: Names, port: Port, packet: Packet) -> Why | None:
    """A packet that reaches a load balancer's port still needs a listener, and that a member."""
    if (tree := _tree_at(names, port, packet)) is None:
        return None
    balancer, health = tree.balancer, names.view.get(BalancerHealth, tree.balancer.id)
    protocol, number = packet.protocol.upper(), packet[DESTINATION_PORT]
    if protocol not in PROTOCOLS:
        return Why(f"{names.of(balancer)} takes only TCP, UDP and ping", reason="no_listener")
    if (listener := _listener_for(tree, packet)) is None:
        because = f"{names.of(balancer)} has no listener on {protocol} port {number}"
        fix = f"openstack loadbalancer listener create --protocol {protocol} --protocol-port {number} "
        return Why(because, fix + names.word(balancer), "no_listener")
    if health and health.status == ERROR and health.operating.get(balancer.id) == ERROR:
        return (
            Why(f"{names.of(balancer)} is in ERROR: {health.reason}", reason="fault")
            if names.for_admin
            else CLOUD_FAULT
        )
    redirects = not listener.default_pool_id and any(tree.working_policies(listener))
    answers_itself = redirects or listener.protocol == "PROMETHEUS"
    return (
        None if answers_itself or _serving(names, tree, listener) else _why_no_member(names, tree, listener)
    )


def proxied_to(names: Names, port: Port, packet: Packet) -> list[Proxied]:
    """haproxy may choose any member that serves, and tries others if it gets no connection."""
    tree = _tree_at(names, port, packet)
    if not (tree and (listener := _listener_for(tree, packet))):
        return []
    members = _serving(names, tree, listener)[: 1 + RETRIES]
    return [_connection_to(names, tree, port, member) for member in members]


def _connection_to(names: Names, tree: Tree, port: Port, member: Member) -> Proxied:
    view = names.view
    own = [
        hosts.on_port(view, each, fixed.ip_address)
        for each in (port, *view.all(BACKEND_PORTS, tree.balancer.id))
        for fixed in each.fixed_ips
        if (":" in fixed.ip_address) == (":" in member.address)
    ]
    on_link = (each for each in own if hosts.subnet_with(view, each.network.id, member.address))
    return Proxied(next(on_link, own[0]), member.address, member.protocol_port)


def _why_no_member(names: Names, tree: Tree, listener: Listener) -> Why:
    if not names.sees(listener):
        return Why(f"{names.of(tree.balancer)} has no member that takes connections", reason="no_member")
    if (pool := tree.pools.get(listener.default_pool_id or "")) is None:
        fix = f"openstack loadbalancer listener set --default-pool POOL {names.word(listener)}"
        return Why(f"{names.of(listener)} has no pool", fix, "no_member")
    if not pool.admin_state_up:
        fix = f"openstack loadbalancer pool set --enable {names.word(pool)}"
        return Why(f"{names.of(pool)} is disabled", fix, "disabled")
    if not (members := tree.members[pool.id]):
        fix = (
            f"openstack loadbalancer member create --address ADDRESS --protocol-port PORT {names.word(pool)}"
        )
        return Why(f"{names.of(pool)} has no member", fix, "no_member")
    member, health = members[0], names.view.get(BalancerHealth, tree.balancer.id)
    if not member.admin_state_up:
        state = "is disabled"
    elif health and health.operating.get(member.id) == ERROR:
        state = f"is in ERROR ({health.failing.get(member.id, 'it fails its checks')})"
    else:
        state = "is of the other IP version" if member.weight else "has weight 0"
    because = f"no member of {names.of(pool)} takes connections: {names.of(member)} {state}"
    return Why(because, reason="no_member")


def no_member(scene: Scene) -> Why:
    tree = _tree_at(scene.names, scene.port(f.TARGET), scene.packet)
    listener = tree and _listener_for(tree, scene.packet)
    return _why_no_member(scene.names, tree, listener) if tree and listener else Why(Unserved.NO_MEMBER.value)


def narrate(names: Names, visit: Visit) -> str:
    flow, view = visit.flow, names.view
    if flow is None or visit.table not in (CHOICE, LINK, UNTRANSLATED) or not flow.sources:
        return ""
    steps = [action for action in flow.actions if isinstance(action, Ct)]
    if visit.table is CHOICE and steps and (member := names.by_key(Member, steps[0].mark or 0)):
        balancer = view.need(LoadBalancer, member.loadbalancer_id)
        return f"{names.of(balancer)} chooses {names.of(member)}, by a hash"
    backend = view.get(Backend, flow.sources[0].origin.record_id)
    nat = steps[0].nat if steps else None
    if visit.table is LINK and backend and nat and names.sees(member := view.need(Member, backend.id)):
        if nat.source:
            return f"{names.of(member)} has called itself, so its source becomes {nat.source}"
        return f"its destination becomes {nat.destination}, port {nat.port}"
    if visit.table is UNTRANSLATED and visit.packet[f.CT_STATE] & _REPLY and visit.packet[f.CT_ETH_SRC]:
        return f"its source becomes {visit.packet.address(SOURCE)} again"
    return ""


def client_not_allowed(scene: Scene) -> Why:
    names, flow, client = scene.names, scene.visit.flow, scene.packet.address(SOURCE)
    listener = names.view.need(Listener, flow.sources[0].origin.resource_id if flow else "")
    because = f"{client} is not among the allowed CIDRs of {names.of(listener)}"
    if not names.sees(listener):
        return Why(because)
    # The option replaces the list.
    options = " ".join(
        f"--allowed-cidr {each}" for each in (*(listener.allowed_cidrs or ()), ip_network(client))
    )
    return Why(because, f"openstack loadbalancer listener set {options} {names.word(listener)}")


def balancer_disabled(scene: Scene) -> Why:
    names, view, flow = scene.names, scene.names.view, scene.visit.flow
    part_id = flow.sources[0].origin.resource_id if flow else ""
    parts: dict[str, LoadBalancer | Listener | Pool | Member]
    if member := view.get(Member, part_id):
        pool = view.need(Pool, member.pool_id)
        parts = {"pool set --enable": pool, f"member set --enable {names.word(pool)}": member}
    else:
        listener = view.need(Listener, part_id)
        parts = {
            "set --enable": view.need(LoadBalancer, listener.loadbalancer_id),
            "listener set --enable": listener,
        }
    for command, part in parts.items():
        if not part.admin_state_up and names.sees(part):
            fix = f"openstack loadbalancer {command} {names.word(part)}"
            return Why(f"{names.of(part)} is disabled", fix, "disabled")
    return Why(Unserved.BALANCER_DISABLED.value, reason="disabled")


EXPLAINERS: Explainers = {
    Unserved.CLIENT_NOT_ALLOWED: client_not_allowed,
    Unserved.BALANCER_DISABLED: balancer_disabled,
    Unserved.NO_MEMBER: no_member,
}
