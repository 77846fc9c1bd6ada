"""What the shims should run: a namespace for each port that has daemons behind it."""

from ipaddress import ip_address, ip_network

from controller.model.network import Network
from controller.model.port import Port
from controller.model.shim import Applied, Namespace, NamespaceState, ShimService, SubnetRoute, applied_id
from controller.model.subnet import Subnet
from controller.pipeline.indexes import NODE_BY_NAME, SUBNETS_BY_NETWORK
from controller.pipeline.program import Index, View, rule
from controller.pipeline.shims import routes_of, shim_settings

_SERVICES = Index(ShimService, lambda service: [service.port_id])
_HOMES = Index(ShimService, lambda service: service.further_port_ids, lambda service: service.port_id)


@rule(Namespace, Port)
def make_namespace(view: View, port_id: str) -> Namespace | None:
    port, services = view.need(Port, port_id), view.all(_SERVICES, port_id)
    home = "" if services or not port.trusted else next(iter(view.find(_HOMES, port_id)), "")
    if not (services or home):
        return None
    hosts = [each.node_id for each in services if each.node_id] or view.find(
        NODE_BY_NAME, port.host_id.lower()
    )
    if not hosts:
        return None
    held = [(fixed.ip_address, view.need(Subnet, fixed.subnet_id)) for fixed in port.fixed_ips]
    answers_at = tuple(address for service in services for address in service.answers_at)
    # Whoever calls such an address may be on a subnet where the port has none.
    unheld = [
        SubnetRoute(subnet.cidr, "", subnet.id)
        for subnet in (view.all(SUBNETS_BY_NETWORK, port.network_id) if answers_at else ())
        if subnet.ip_version == 4 and all(subnet.id != fixed.subnet_id for fixed in port.fixed_ips)
    ]
    routes = _own_routes(held, shim_settings(view).metadata_address)
    return Namespace(
        id=port_id,
        node_id=hosts[0],
        network_id=port.network_id,
        mac=port.mac_address,
        mtu=max([view.need(Network, port.network_id).mtu, *(each.least_mtu for each in services)]),
        addresses=tuple(f"{address}/{subnet.cidr.partition('/')[2]}" for address, subnet in held),
        routes=(*(each for each in routes if not (home and each.destination.endswith("/0"))), *unheld),
        daemons={name: config for service in services for name, config in service.daemons.items()},
        serves_guests=any(service.serves_guests for service in services),
        answers_at=answers_at,
        joins=home,
    )


@rule(NamespaceState, Namespace)
def read_report(view: View, port_id: str) -> NamespaceState:
    space = view.need(Namespace, port_id)
    applied = view.need(Applied, applied_id(space.node_id, Namespace, port_id))
    return NamespaceState(
        id=port_id,
        node_id=space.node_id,
        current=applied.record == space,
        problem=applied.problem,
        statuses=applied.statuses,
        refused=dict(applied.refused),
    )


def _own_routes(held: list[tuple[str, Subnet]], metadata_address: str) -> tuple[SubnetRoute, ...]:
    """The subnets' routes, without those that the kernel refuses or that would replace a connected route."""
    blocks = [ip_network(subnet.cidr) for _, subnet in held]
    no_routers = {metadata_address, "255.255.255.255", *(address for address, _ in held)}
    no_routers |= {
        str(each.broadcast_address) for each in blocks if each.version == 4 and each.prefixlen < 31
    }
    routes: dict[str, SubnetRoute] = {}
    for _, subnet in held:
        for route in routes_of(subnet):
            hop = ip_address(route.nexthop)
            unfit = hop.is_multicast or hop.is_loopback or route.nexthop in no_routers
            if not unfit and ip_network(route.destination, strict=False) not in blocks:
                nexthop = "" if hop.is_unspecified else route.nexthop
                routes.setdefault(route.destination, SubnetRoute(route.destination, nexthop, subnet.id))
    return tuple(routes.values())
