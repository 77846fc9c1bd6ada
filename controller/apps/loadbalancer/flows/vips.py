"""On the nodes that balance: from a packet for a VIP to its listener's pool, and a reply's way back."""

from collections.abc import Iterator
from ipaddress import ip_network

from controller.apps.loadbalancer.flows import tables as b
from controller.apps.loadbalancer.flows.backends import PROTOCOLS, Vip, balancing, flow_mac, translating
from controller.apps.loadbalancer.flows.limits import find_stream, limit_streams
from controller.apps.loadbalancer.flows.tables import Unserved
from controller.apps.loadbalancer.model import Listener, LoadBalancer, Pool
from controller.apps.routing.families import FAMILIES, family_of
from controller.model.derived import Cloud, FlowMac, LivePort, Zone
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router_port import Role
from controller.pipeline import audience
from controller.pipeline import tables as t
from controller.pipeline.actions import Ct, CtClear, Drop, Resubmit, assign
from controller.pipeline.audience import Claim, Parcel, hosts_of, node, nodes_on, nodes_routing
from controller.pipeline.conntrack import screen, track
from controller.pipeline.drops import Reason
from controller.pipeline.fields import ZONE
from controller.pipeline.filters import is_tracked
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import PORTS_BY_NETWORK
from controller.pipeline.program import Index, View, app, rule
from controller.pipeline.table import Priority
from controller.pipeline.traffic import ETH_TYPES, Kind
from controller.pipeline.values import (
    ANY_FRAGMENT,
    EVERYWHERE,
    LATER_FRAGMENT,
    NO_FRAGMENT,
    UDP,
    UNKNOWN,
    ct_state,
)

# By IP version: unreachable, too big and time exceeded.
_ICMP_ERRORS = {4: (3, 11), 6: (1, 2, 3)}
_ZONES = Index(Zone, lambda zone: [zone.owner] if zone.owner.endswith("/vip") else [])
_ALLOWED = Priority.NORMAL + 1
_REQUEST = ct_state(tracked=True, invalid=False, reply=False)
_REPLY = ct_state(tracked=True, invalid=False, reply=True)


def _icmp(version: int) -> Kind:
    family = FAMILIES[version]
    return {"ip_proto": family.icmp, "fragment": NO_FRAGMENT}


def icmp_errors(version: int) -> list[Kind]:
    return [_icmp(version) | {FAMILIES[version].icmp_type.name: kind} for kind in _ICMP_ERRORS[version]]


@rule(FlowMac, Node)
def list_node_mac(view: View, node_id: str) -> FlowMac:
    return FlowMac(id=node_id, node_id=view.need(Node, node_id).id, mac=flow_mac(node_id))


@app(Cloud)
def screen_balanced(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """What is invalid would otherwise reach the VIP's namespace, whose reset would end the connection."""
    for table in (b.LISTENER, b.LINK, b.DIRECT, b.REPLY, b.UNTRANSLATED):
        yield b.USERS.gets(*screen(table))
    invalid, drop = ct_state(tracked=True, invalid=True), Drop(Reason.INVALID_CONNECTION)
    yield b.USERS.gets(Flow(b.LISTENER, Match(ct_state=invalid), drop, priority=Priority.DETAIL))


@app(Vip)
def choose_nodes(view: View, vip: Vip) -> Iterator[Parcel]:
    """Clients find the VIP also while its port moves to another node."""
    nodes = balancing(vip.id)
    yield nodes.gets(b.USERS, Claim(audience.Pool.ZONE, f"{vip.id}/vip"))
    if attachment := view.get(Attachment, vip.port_id):
        yield node(attachment.node_id).gets(nodes)
    if not vip.distributed:
        return
    yield hosts_of(vip.network_id).gets(nodes)
    for interface in view.all(PORTS_BY_NETWORK, (vip.network_id, Role.INTERFACE)):
        yield nodes_routing(interface.router_id).gets(nodes)
    network = {"network": vip.network_key}
    yield nodes_on(vip.network_id).gets(
        Flow(t.FDB, Match(**network, mac=vip.mac), assign(target=vip.key)),
        *(Flow(t.NEIGHBOUR, Match(**network, address=each), assign(mac=vip.mac)) for each in vip.addresses),
    )


@app(Vip)
def track_connections(view: View, vip: Vip) -> Iterator[Parcel]:
    for zone in view.all(_ZONES, f"{vip.id}/vip"):
        mac, endpoint = flow_mac(zone.node_id), view.need(Node, zone.node_id).tunnel_ip
        enter = *assign(mac=mac), CtClear(), *track(zone.number, b.LISTENER)
        yield node(zone.node_id).gets(
            *(Flow(b.TRACK, Match(target=vip.key, eth_type=each), enter) for each in ETH_TYPES.values()),
            *b.FROM_OTHER_NODE.divert(Match(from_uplink=True, eth_dst=mac)),
            Flow(b.LINK, Match(eth_dst=mac), Resubmit(b.RETURN)),
        )
        to_node = Flow(t.TUNNEL_FDB, Match(mac=mac), assign(target=endpoint), priority=Priority.EXCEPTION)
        yield translating(vip.id).gets(to_node)


def _divert(view: View, vip: Vip, kind: Kind) -> Iterator[Parcel]:
    """A frame off a wire may reach every node, so only the port's own takes those."""
    arriving = assign(arriving=True)
    if vip.distributed:
        local = Match(target=vip.key, from_uplink=False, **kind)
        yield balancing(vip.id).gets(*b.TO_OPEN_VIP.divert(local, *arriving))
    if (attachment := view.get(Attachment, vip.port_id)) is None:
        return
    here = node(attachment.node_id)
    if not vip.filtered:
        whence = {"from_uplink": True} if vip.distributed else {}
        yield here.gets(*b.TO_OPEN_VIP.divert(Match(target=vip.key, **whence, **kind), *arriving))
        return
    # `allowed` would have committed the connection.
    for new, commit in ((False, ()), (True, (Ct(ZONE, commit=True, on_copy=True),))):
        match = Match(guest=vip.key, arriving=True, flooded=False, ct_state=ct_state(new=new), **kind)
        yield here.gets(*b.TO_FILTERED_VIP.divert(match, *commit))


def _to(address: str) -> Kind:
    family = family_of(address)
    return {"eth_type": family.eth_type, family.destination.name: address}


@app(Vip)
def sort_portless(view: View, vip: Vip) -> Iterator[Parcel]:
    """Only conntrack knows whose a fragment or an ICMP error is. One that is no listener's goes on."""
    onward = CtClear(), (b.TO_FILTERED_VIP if vip.filtered else b.TO_OPEN_VIP).onward
    arriving: Kind = {"target": vip.key, "arriving": True}
    nodes = balancing(vip.id)
    yield nodes.gets(Flow(b.LISTENER, Match(**arriving), onward, priority=Priority.FALLBACK))
    for address in vip.addresses:
        version = 6 if ":" in address else 4
        yield from _divert(view, vip, _to(address) | {"fragment": ANY_FRAGMENT})
        for kind in icmp_errors(version):
            yield from _divert(view, vip, _to(address) | kind)
        invalid = ct_state(tracked=True, invalid=True)
        unknown = Match(**arriving, **_icmp(version), eth_type=ETH_TYPES[version], ct_state=invalid)
        yield nodes.gets(Flow(b.LISTENER, unknown, onward, priority=Priority.EXCEPTION))


@app(Vip)
def pass_later_fragments(view: View, vip: Vip) -> Iterator[Parcel]:
    """The userspace datapath shows one no port. It goes by its connection's mark, or to the only UDP pool.

    It is useless without the first fragment, which meets the listener's checks.
    """
    pools = [pool for each in vip.pool_ids if (pool := view.need(Pool, each)).protocol == "UDP"]
    serve = *assign(exit=pools[0].key if len(pools) == 1 else UNKNOWN), Resubmit(b.MEMBER)
    for eth_type in {family_of(each).eth_type for each in vip.addresses} if pools else ():
        own: Kind = {"target": vip.key, "eth_type": eth_type, "fragment": LATER_FRAGMENT, "ct_proto": UDP}
        yield balancing(vip.id).gets(Flow(b.LISTENER, Match(**own, arriving=True, ct_state=_REQUEST), serve))
        yield from _reply(view, vip, Match(**own, arriving=False, ct_state=_REPLY))


@app(Listener)
def listen(view: View, listener: Listener) -> Iterator[Parcel]:
    """Every packet is held to `allowed_cidrs`, so an open connection ends with the prefix that let it in."""
    vip = view.need(Vip, listener.loadbalancer_id)
    if listener.id not in vip.listener_ids:
        return
    balancer, protocol = view.need(LoadBalancer, vip.id), PROTOCOLS[listener.transport]
    nodes, number = balancing(vip.id), listener.protocol_port
    for address in vip.addresses:
        service: Kind = {"ip_proto": protocol, f"{listener.transport.lower()}_dst": number}
        yield from _divert(view, vip, _to(address) | service | {"fragment": NO_FRAGMENT})
    if listener.default_pool_id in vip.pool_ids:
        key = view.need(Pool, listener.default_pool_id or "").key
        serve = [*assign(exit=key), Resubmit(b.MEMBER)]
    else:
        serve = [Drop(Unserved.NO_MEMBER)]
    if is_limited := listener.connection_limit > 0:
        yield nodes.gets(*limit_streams(listener, serve))
    for version in balancer.ip_versions:
        own: Kind = {"target": vip.key, "eth_type": ETH_TYPES[version]}
        own |= {"ct_proto": protocol, "ct_tp_dst": number}
        request: Kind = {**own, "arriving": True, "ct_state": _REQUEST}
        if not (balancer.admin_state_up and listener.admin_state_up):
            yield nodes.gets(Flow(b.LISTENER, Match(**request), Drop(Unserved.BALANCER_DISABLED)))
            continue
        yield nodes.gets(Flow(b.LISTENER, Match(**request), Drop(Unserved.CLIENT_NOT_ALLOWED)))
        admit = find_stream(listener, version) if is_limited else serve
        for cidr in listener.allowed_cidrs or [EVERYWHERE[version]]:
            if ip_network(cidr).version == version:
                client = request | {f"ct_{FAMILIES[version].source.name}": cidr}
                yield nodes.gets(
                    Flow(b.LISTENER, Match(**client), admit, priority=_ALLOWED),
                    # Only to count new connections.
                    Flow(b.LISTENER, Match(**client, ct_mark=UNKNOWN), admit, priority=_ALLOWED + 1),
                )
        yield from _reply(view, vip, Match(**own, arriving=False, ct_state=_REPLY))


def _reply(view: View, vip: Vip, match: Match) -> Iterator[Parcel]:
    """On its own node it leaves as the port's. Elsewhere it keeps a `source` that has a packet-in meter."""
    back = *b.TURN_ROUND, CtClear(), *b.AFRESH
    if vip.distributed:
        yield balancing(vip.id).gets(Flow(b.LISTENER, match, back, Resubmit(t.SWITCH)))
    if live := view.get(LivePort, vip.port_id):
        # Its groups need not judge a reply, but their conntrack must see it.
        seen = [Ct(live.zone, on_copy=True)] if is_tracked(view, view.need(Port, live.id)) else []
        leave = *back, *seen, *assign(source=vip.key), Resubmit(t.FIND_SOURCE)
        yield node(live.node_id).gets(Flow(b.LISTENER, match, leave, priority=Priority.DETAIL))
