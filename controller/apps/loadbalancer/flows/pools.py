"""On the nodes that balance: which member a connection gets, and for how long it keeps it."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_address
from math import ceil, gcd

from controller.apps.loadbalancer.flows import tables as b
from controller.apps.loadbalancer.flows.backends import BACKENDS, Backend, Vip, balancing
from controller.apps.loadbalancer.model import Pool
from controller.apps.routing.families import FAMILIES
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline.actions import (
    Action,
    CheckSize,
    Copy,
    Ct,
    CtClear,
    Hash,
    Learn,
    Resubmit,
    Set,
    assign,
    load_address,
)
from controller.pipeline.audience import Parcel, nodes_on
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ETH_TYPES, Kind
from controller.pipeline.values import (
    ETHERNET_HEADER_BYTES,
    LATER_FRAGMENT,
    NO_SCOPE,
    TCP,
    UNKNOWN,
    port_blocks,
)

# Kubernetes' default for a client's affinity.
_SESSION_SECONDS = 10_800
# For each member and node. Further clients are held only by the hash of their address.
_MOST_SESSIONS = 1024
# Weights that add up to more are rounded up to a scale of this, so that a member costs a few flows.
_SLOTS = 16_384


def _send(view: View, backend: Backend) -> tuple[Action, ...]:
    """`mac` holds the one that stands for this node."""
    network = view.need(Network, backend.network_id)
    frame = Copy(f.MAC, f.ETH_SRC), *assign(eth_dst=backend.mac, network=network.key, scope=NO_SCOPE)
    home = view.need(Network, view.need(Vip, backend.balancer_id).network_id)
    measure = [CheckSize(network.mtu + ETHERNET_HEADER_BYTES, f.TOO_BIG)] if network.mtu < home.mtu else []
    return CtClear(), *frame, *b.AFRESH, *measure, Resubmit(b.LINK)


@app(Backend)
def keep_member(view: View, backend: Backend) -> Iterator[Parcel]:
    """A TCP connection cannot move, so it keeps a member that fails its checks, as it would in haproxy."""
    vip, pool = view.need(Vip, backend.balancer_id), view.need(Pool, backend.pool_id)
    nodes, network = balancing(vip.id), view.need(Network, backend.network_id)
    as_vip = assign(network=vip.network_key, target=vip.key, arriving=False)
    yield nodes.gets(
        nodes_on(network.id),
        Flow(b.RETURN, Match(network=network.key, eth_src=backend.mac), as_vip, Resubmit(b.TRACK)),
    )
    if network.network_type in TUNNEL_TYPES:
        at = assign(target=view.need(Node, backend.node_id).tunnel_ip)
        match = Match(network=network.key, mac=backend.mac)
        yield nodes.gets(Flow(t.TUNNEL_FDB, match, at, priority=Priority.EXCEPTION))
    if backend.healthy or backend.protocol == TCP:
        match = Match(exit=pool.key, ct_mark=backend.key)
        yield nodes.gets(Flow(b.MEMBER, match, _send(view, backend), priority=Priority.EXCEPTION))
        headless = Match(eth_type=ETH_TYPES[backend.version], fragment=LATER_FRAGMENT, ct_mark=backend.key)
        yield nodes.gets(Flow(b.MEMBER, headless, _send(view, backend), priority=Priority.DETAIL))


@app(Pool)
def choose_member(view: View, pool: Pool) -> Iterator[Parcel]:
    """A member with weight 0 gets only the clients that are remembered for it."""
    healthy = [each for each in view.all(BACKENDS, pool.id) if each.healthy]
    for version in {each.version for each in healthy}:
        members = [each for each in healthy if each.version == version]
        if any(each.weight and not each.backup for each in members):
            members = [each for each in members if not each.backup]
        yield balancing(pool.loadbalancer_id).gets(*_choose(view, pool, version, members))


def _choose(view: View, pool: Pool, version: int, members: Sequence[Backend]) -> Iterator[Flow]:
    own: Kind = {"exit": pool.key, "eth_type": ETH_TYPES[version]}
    kept = pool.session_persistence
    sticky = kept is not None or pool.lb_algorithm == "SOURCE_IP"
    start = 0
    for member, share in zip(members, _shares([each.weight for each in members]), strict=True):
        for block in port_blocks(start, start + share - 1):
            match = Match(**own, scope=UNKNOWN, service=block)
            yield Flow(b.CHOICE, match, assign(scope=member.key), Resubmit(b.CHOICE))
        start += share
        seconds = (kept and kept.persistence_timeout) or _SESSION_SECONDS
        client = Copy(f.EXIT, f.EXIT), Copy(f.ADDRESS, f.ADDRESS)
        learn = Learn(b.SESSIONS, f.SCOPE, member.key, _MOST_SESSIONS, seconds, client, f.SCOPE)
        commit = Ct(f.ZONE, commit=True, mark=member.key, on_copy=True, save_macs=True)
        yield Flow(b.CHOICE, Match(**own, scope=member.key), [learn] * sticky, commit, _send(view, member))
    recall = (*_read_client(pool, version), Resubmit(b.SESSIONS)) if sticky else ()
    slot = Hash(max(start, 1), f.SERVICE, source_only=sticky)
    yield Flow(b.MEMBER, Match(**own), assign(scope=UNKNOWN), recall, slot, Resubmit(b.CHOICE))


def _shares(weights: Sequence[int]) -> list[int]:
    unit = max(gcd(*weights), sum(weights) / _SLOTS, 1)
    return [ceil(weight / unit) for weight in weights]


def _read_client(pool: Pool, version: int) -> Iterator[Action]:
    source = FAMILIES[version].source
    yield from load_address(source)
    if (kept := pool.session_persistence) and kept.persistence_granularity:
        mask = ip_address(kept.persistence_granularity)
        if mask.version == version and (host_bits := source.bits - int(mask).bit_count()):
            yield Set(f.Field(f.ADDRESS.name, f.ADDRESS.oxm, host_bits), 0)
