"""Which load balancers have listeners in flows, where they balance, and where their members are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address, ip_network

from controller.apps.loadbalancer.flows.tree import tree_of
from controller.apps.loadbalancer.model import LoadBalancer, Member, Pool
from controller.model.derived import FlowMac, Policed
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.record import Record
from controller.model.resource import ACTIVE, ERROR
from controller.model.router_port import Role
from controller.model.shim import NamespaceState
from controller.model.subnet import Subnet
from controller.pipeline.audience import Audience
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import (
    CENTRALISED,
    INTERFACE_NETWORKS,
    PORTS_BY_NETWORK,
    SUBNETS_BY_NETWORK,
    addresses_of,
)
from controller.pipeline.program import Index, View, rule
from controller.pipeline.values import TCP, UDP

PROTOCOLS = {"TCP": TCP, "UDP": UDP}


@dataclass(frozen=True, slots=True, kw_only=True)
class Vip(Record):
    """A load balancer that has a listener in flows. The id is its own."""

    port_id: str
    key: int
    mac: str
    network_id: str
    network_key: int
    addresses: tuple[str, ...]
    # Whether every node with a client balances, or only the port's own.
    distributed: bool
    filtered: bool
    listener_ids: frozenset[str]
    # The enabled pools of those that are enabled, and which of them have a working monitor.
    pool_ids: frozenset[str]
    monitored: frozenset[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Checks(Record):
    """What the health checks of a `Vip` say. There is none until they have run on its node."""

    # By member, why it fails.
    failing: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Unreached(Record):
    """A member that flows cannot lead to. The id is its own."""

    balancer_id: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Backend(Record):
    """An enabled member of a pool in flows, and the port that it is. The id is the member's."""

    key: int
    balancer_id: str
    pool_id: str
    address: str
    protocol: int
    service: int
    weight: int
    backup: bool
    healthy: bool
    port_id: str
    network_id: str
    node_id: str

    @property
    def version(self) -> int:
        return 6 if ":" in self.address else 4

    @property
    def mac(self) -> str:
        """It changes with the node, since nothing would tell a physical switch that it has moved."""
        return flow_mac(self.id + self.node_id)


BACKENDS = Index(Backend, lambda backend: [backend.pool_id])
UNREACHED = Index(Unreached, lambda member: [member.balancer_id])
_PORTS_AT = Index(Port, lambda port: {(port.network_id, each) for each in addresses_of(port)})


def flow_mac(owner: str) -> str:
    return "1a:" + sha256(owner.encode()).digest()[:5].hex(":")


def balancing(balancer_id: str) -> Audience:
    """The nodes that choose its members."""
    return Audience("balancer", balancer_id)


def translating(balancer_id: str) -> Audience:
    """The nodes of its members."""
    return Audience("members", balancer_id)


@rule(Vip, LoadBalancer)
def find_vip(view: View, balancer_id: str) -> Vip | None:
    """One node balances where one must see every client, or where the clients' nodes are everybody's."""
    tree = tree_of(view, balancer_id)
    if not (listeners := {each.id for each in tree.listeners if tree.in_flows(each)}):
        return None
    pools = [
        pool for each in tree.open_listeners() if each.id in listeners for pool in tree.pools_behind(each)
    ]
    port = view.need(Port, tree.balancer.vip_port_id)
    network = view.need(Network, port.network_id)
    by_prefix = any((kept := pool.session_persistence) and kept.persistence_granularity for pool in pools)
    is_limited = any(each.connection_limit > 0 for each in tree.listeners if each.id in listeners)
    is_public = network.external or network.project_id != port.project_id
    return Vip(
        id=balancer_id,
        port_id=port.id,
        key=port.key,
        mac=port.mac_address,
        network_id=network.id,
        network_key=network.key,
        addresses=tuple(tree.balancer.addresses),
        distributed=not (port.filtered or view.get(Policed, port.id) or by_prefix or is_limited or is_public),
        filtered=port.filtered,
        listener_ids=frozenset(listeners),
        pool_ids=frozenset(pool.id for pool in pools),
        monitored=frozenset(pool.id for pool in pools if tree.working_monitor(pool)),
    )


@rule(Checks, Vip)
def read_checks(view: View, balancer_id: str) -> Checks:
    rows = view.need(NamespaceState, view.need(Vip, balancer_id).port_id).statuses
    failing = {item: status for _, item, status in rows if status.startswith("DOWN")}
    return Checks(id=balancer_id, failing=failing)


def _enabled(view: View, member_id: str) -> tuple[Member, Vip] | None:
    member = view.need(Member, member_id)
    vip = view.need(Vip, member.loadbalancer_id)
    return (member, vip) if member.admin_state_up and member.pool_id in vip.pool_ids else None


@rule(Unreached, Member)
def find_unreached(view: View, member_id: str) -> Unreached | None:
    if (found := _enabled(view, member_id)) and isinstance(reason := _locate(view, *found), str):
        return Unreached(id=member_id, balancer_id=found[1].id, reason=reason)
    return None


@rule(Backend, Member)
def find_backend(view: View, member_id: str) -> Backend | None:
    if not (found := _enabled(view, member_id)) or isinstance(at := _locate(view, *found), str):
        return None
    member, vip = found
    if checks := view.get(Checks, vip.id):
        failing = member.id in checks.failing
    else:  # a new leader goes by what the last one stored
        failing = (member.status, member.operating_status) == (ACTIVE, ERROR)
    return Backend(
        id=member_id,
        key=member.key,
        balancer_id=vip.id,
        pool_id=member.pool_id,
        address=member.address,
        protocol=PROTOCOLS[view.need(Pool, member.pool_id).protocol],
        service=member.protocol_port,
        weight=member.weight,
        backup=member.backup,
        healthy=not (failing and member.pool_id in vip.monitored),
        port_id=at.id,
        network_id=at.network_id,
        node_id=at.node_id,
    )


@rule(FlowMac, Backend)
def list_member_mac(view: View, member_id: str) -> FlowMac:
    backend = view.need(Backend, member_id)
    return FlowMac(id=member_id, node_id=backend.node_id, mac=backend.mac)


def _locate(view: View, member: Member, vip: Vip) -> Attachment | str:
    """Where the member's port lives, or why it cannot serve."""
    address, home = ip_address(member.address), view.need(Network, vip.network_id)
    for network_id in _networks(view, member, vip):
        if any(address in ip_network(each.cidr) for each in view.all(SUBNETS_BY_NETWORK, network_id)):
            break
    else:
        return (
            f"{address} is not in the subnet of its subnet_id, on the VIP's network, or behind a router of "
            "that network that has no firewall"
        )
    ports = [port for port in view.all(_PORTS_AT, (network_id, member.address)) if not port.trusted]
    if network_id != home.id:
        # A project can give its own clients any address, which must not pass others' security groups.
        trusting = {member.project_id, home.project_id}
        owner = view.need(Network, network_id).project_id
        ports = [port for port in ports if trusting & {port.project_id, owner}]
    plugged = [at for port in ports if port.admin_state_up and (at := view.get(Attachment, port.id))]
    if len(plugged) != 1:
        return f"{'more than one' if plugged else 'no'} running instance of the project has {address}"
    # A UDP check takes silence for health.
    if member.pool_id in vip.monitored and is_dead(view, plugged[0].node_id):
        return "its node does not answer"
    return plugged[0]


def _networks(view: View, member: Member, vip: Vip) -> Iterator[str]:
    """Flows pass no router on the way to a member, so they lead only where one would forward everything."""
    if subnet := view.get(Subnet, member.subnet_id or ""):
        yield subnet.network_id
    yield vip.network_id
    for interface in view.all(PORTS_BY_NETWORK, (vip.network_id, Role.INTERFACE)):
        if not view.find(CENTRALISED, interface.router_id):
            yield from view.find(INTERFACE_NETWORKS, interface.router_id)
