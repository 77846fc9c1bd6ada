"""Each router's routing table, and the checks that a packet passes before it is forwarded."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import partial
from ipaddress import ip_network

from controller.apps.routing.families import FAMILIES, V4, family_of
from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.next_hops import BUCKETS, connected_hops, share_buckets
from controller.apps.routing.flows.tables import RouterReason
from controller.model.derived import Cloud
from controller.model.router import Router
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Drop, Hash, Resubmit, assign, load_address
from controller.pipeline.audience import EVERY_NODE, Parcel, nodes_routing
from controller.pipeline.drops import Reason
from controller.pipeline.fields import SERVICE
from controller.pipeline.flow import Flow, Match
from controller.pipeline.indexes import PORTS_BY_ADDRESS, SUBNETS_BY_NETWORK
from controller.pipeline.packet_ins import Reject, packet_in
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import EVERYWHERE, IPV6, LINK_LOCAL, NO_FRAGMENT


class Kind(IntEnum):
    """Among routes of one length, the later kind wins."""

    UNROUTABLE = 0
    DEFAULT = 1
    EXTRA = 2
    CONNECTED = 3


def _priority(prefix: str, kind: Kind) -> int:
    return Priority.NORMAL + ip_network(prefix).prefixlen * len(Kind) + kind


def _leave(port: RouterPort, set_next_hop: Iterable[Action]) -> tuple[Action, ...]:
    way_out = assign(exit=port.key, to_outside=port.role is Role.GATEWAY)
    return *way_out, *set_next_hop, Resubmit(own.CHECK_TTL)


def _route(port: RouterPort, prefix: str, kind: Kind, via: str | None = None) -> Flow:
    family = family_of(prefix)
    return Flow(
        own.ROUTE,
        family.to(prefix, router=port.router_key),
        _leave(port, assign(address=via) if via else load_address(family.destination)),
        priority=_priority(prefix, kind),
    )


def _own_address(port: RouterPort, address: str) -> Iterator[Flow]:
    """From inside, a gateway's address is reached by going out: the packet may answer a translated one.

    A ping answers nothing, so it is spared that detour.
    """
    to_it = partial(family_of(address).to, address, router=port.router_key)
    matches = [to_it(from_outside=True) if port.role is Role.GATEWAY else to_it()]
    if port.role is Role.GATEWAY and family_of(address) is V4:
        ping = {"ip_proto": V4.icmp, "icmpv4_type": V4.echo_request}
        matches.append(to_it(from_outside=False, fragment=NO_FRAGMENT, **ping))
    return (
        Flow(own.ROUTE, match, Resubmit(own.ROUTER_SELF), priority=Priority.EXCEPTION) for match in matches
    )


@app(Cloud)
def check_packets(view: View, cloud: Cloud) -> Iterator[Parcel]:
    unroutable = Drop(Reason.NOT_ROUTABLE)
    yield EVERY_NODE.gets(
        Flow(
            own.ROUTE,
            Match(),
            packet_in(Reject.NO_ROUTE),
            Drop(RouterReason.NO_ROUTE),
            priority=Priority.MISS,
        ),
        Flow(
            own.CHECK_TTL, Match(eth_type=IPV6, ipv6_src=LINK_LOCAL), unroutable, priority=Priority.EXCEPTION
        ),
        Flow(own.TOO_BIG, Match(too_big=True), packet_in(Reject.TOO_BIG), Drop(Reason.TOO_BIG)),
    )
    expired = *packet_in(Reject.EXPIRED), Drop(RouterReason.EXPIRED)
    for family in FAMILIES.values():
        yield EVERY_NODE.gets(
            Flow(
                t.ROUTER_IN, Match(eth_type=family.eth_type), Resubmit(own.ROUTE), priority=Priority.FALLBACK
            ),
            *(
                Flow(own.ROUTE, family.to(prefix), unroutable, priority=_priority(prefix, Kind.UNROUTABLE))
                for prefix in family.unroutable
            ),
            *(Flow(own.CHECK_TTL, Match(eth_type=family.eth_type, ttl=ttl), expired) for ttl in (0, 1)),
        )


@app(RouterPort)
def connected_routes(view: View, port: RouterPort) -> Iterator[Parcel]:
    """A gateway reaches every subnet of its network directly, and all else through the upstream router."""
    if port.role is Role.FLOATING:
        return
    flows = [flow for address in port.addresses for flow in _own_address(port, address.ip_address)]
    prefixes = {address.cidr for address in port.addresses if address.subnet_id}
    if port.role is Role.GATEWAY:
        subnets = view.all(SUBNETS_BY_NETWORK, port.network_id)
        prefixes |= {subnet.cidr for subnet in subnets if port.address(subnet.ip_version)}
        upstreams = {each.version: each.upstream for each in reversed(port.addresses) if each.upstream}
        flows += [_route(port, EVERYWHERE[version], Kind.DEFAULT, via) for version, via in upstreams.items()]
    # An inside subnet wins over an outside one that the gateway has no address on.
    own = {address.cidr for address in port.addresses}
    flows += [_route(port, prefix, Kind.CONNECTED if prefix in own else Kind.DEFAULT) for prefix in prefixes]
    yield nodes_routing(port.router_id).gets(*flows)


@app(Router)
def extra_routes(view: View, router: Router) -> Iterator[Parcel]:
    """A next hop that is a router routes here too."""
    if not router.routes:
        return
    routing, hops = nodes_routing(router.id), connected_hops(view, router)
    numbers = {addresses: number for number, addresses in enumerate(router.hop_sets, 1)}
    for addresses, number in numbers.items():
        usable = [hops[each] for each in addresses if each in hops]
        for bucket, hop in share_buckets(view, usable) if usable else ():
            match = Match(router=router.key, mac=number, service=bucket)
            yield routing.gets(Flow(own.CHOOSE_HOP, match, _leave(hop.exit, assign(address=hop.address))))
    for destination, addresses in router.next_hops.items():
        if not (usable := [hops[each] for each in addresses if each in hops]):
            continue
        if addresses in numbers:
            match = family_of(destination).to(destination, router=router.key)
            spread = *assign(mac=numbers[addresses]), Hash(BUCKETS, SERVICE), Resubmit(own.CHOOSE_HOP)
            yield routing.gets(Flow(own.ROUTE, match, spread, priority=_priority(destination, Kind.EXTRA)))
        else:
            yield routing.gets(_route(usable[0].exit, destination, Kind.EXTRA, usable[0].address))
    for port, address in hops.values():
        for neighbour in view.all(PORTS_BY_ADDRESS, (port.network_id, address)):
            if port.role is neighbour.role is Role.INTERFACE:
                yield routing.gets(nodes_routing(neighbour.router_id))
