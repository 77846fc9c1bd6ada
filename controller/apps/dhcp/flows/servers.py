"""What the shims should run: a namespace for each port that has a service behind it, and its guests."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from controller.apps.switching.flows.binding import why_closed
from controller.model import dhcp
from controller.model.derived import LivePort
from controller.model.dhcp import DhcpOption, hostname, qualified
from controller.model.network import Network
from controller.model.node import Node
from controller.model.port import Port
from controller.model.shim import (
    Applied,
    Dhcp,
    Guest,
    GuestAddress,
    Namespace,
    NamespaceState,
    Proxy,
    ServedSubnet,
    Shim,
    ShimSettings,
    SubnetRoute,
    applied_id,
)
from controller.model.subnet import Subnet
from controller.model.values import Route
from controller.pipeline.health import is_dead
from controller.pipeline.indexes import NODE_BY_NAME
from controller.pipeline.program import Index, View, rule
from controller.pipeline.values import EVERYWHERE

DHCP_SERVERS = Index(Namespace, lambda space: [space.network_id] if space.dhcp else [])
# A set with one member or none, so that a server that comes or goes beside another touches no guest.
SERVED = Index(Namespace, DHCP_SERVERS.keys, lambda space: "served")
_REFUSALS = Index(NamespaceState, lambda state: list(state.refused))
_ZEROS = ("0.0.0.0", "::")
_LIVE_SHIMS = Index(Shim, lambda shim: [shim.node_id] if shim.alive else [])
_DHCP_PORTS = Index(Port, lambda port: [port.network_id] if port.serves_dhcp else [])


@rule(Namespace, Port)
def make_namespace(view: View, port_id: str) -> Namespace | None:
    port, proxy = view.need(Port, port_id), view.get(Proxy, port_id)
    if not (port.serves_dhcp or proxy) or not (hosts := view.find(NODE_BY_NAME, port.host_id.lower())):
        return None
    network, settings = view.need(Network, port.network_id), shim_settings(view)
    held = [(fixed.ip_address, view.need(Subnet, fixed.subnet_id)) for fixed in port.fixed_ips]
    service = None
    if port.serves_dhcp:
        domain = network.domain(settings.dns_domain)
        subnets = {
            subnet.id: ServedSubnet(
                subnet.id, subnet.cidr, tuple(_options(view, subnet, address, domain)), subnet.autoconfigured
            )
            for address, subnet in held
            if subnet.speaks_dhcp
        }
        service = Dhcp(tuple(subnets.values()), domain, settings.lease_seconds)
    has_ipv4 = any(subnet.ip_version == 4 for _, subnet in held)
    return Namespace(
        id=port_id,
        node_id=hosts[0],
        network_id=network.id,
        mac=port.mac_address,
        mtu=network.mtu,
        addresses=tuple(f"{address}/{subnet.cidr.partition('/')[2]}" for address, subnet in held),
        routes=_own_routes(held, settings.metadata_address),
        dhcp=service,
        metadata_address=settings.metadata_address if service and has_ipv4 else "",
        haproxy=proxy.config if proxy else "",
    )


@rule(Guest, Port)
def list_guest(view: View, port_id: str) -> Guest | None:
    port = view.need(Port, port_id)
    if port.trusted or not view.find(SERVED, port.network_id):
        return None
    addresses, names = [], _dns_names(view, port)
    for fixed in port.fixed_ips:
        subnet = view.need(Subnet, fixed.subnet_id)
        leased = subnet.enable_dhcp and not subnet.autoconfigured
        label = hostname(port.dns_name, fixed.ip_address).partition(".")[0]
        addresses.append(GuestAddress(fixed.ip_address, label, leased, names))
    # Both go into HTTP headers.
    has_identity = all(text.isascii() and text.isprintable() for text in (port.device_id, port.project_id))
    return Guest(
        id=port_id,
        network_id=port.network_id,
        mac=port.mac_address,
        addresses=tuple(addresses),
        options=tuple(option.parse() for option in port.extra_dhcp_opts if option.is_served),
        instance_id=port.device_id if has_identity else "",
        project_id=port.project_id if has_identity else "",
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


def shim_settings(view: View) -> ShimSettings:
    return view.need(ShimSettings, "shims")


def has_live_shim(view: View, node_id: str) -> bool:
    return bool(view.find(_LIVE_SHIMS, node_id)) and not is_dead(view, node_id)


def why_refused(view: View, port: Port) -> str:
    """What a shim's daemon would not take of the port, or of a subnet that should give it a lease."""
    leasing = not port.trusted and view.find(SERVED, port.network_id)
    for id_ in (port.id, *(fixed.subnet_id for fixed in port.fixed_ips if leasing)):
        for state in view.all(_REFUSALS, id_):
            if id_ == port.id or not view.need(Subnet, id_).autoconfigured:
                part = "" if id_ == port.id else f"subnet {id_}: "
                return f"{view.need(Node, state.node_id).name}: {part}{state.refused[id_]}"
    return ""


def awaits_lease(view: View, port: Port) -> bool:
    """Whether some live shim is about to be able to give the port its lease, and none can yet."""
    guest, hopeful = view.get(Guest, port.id), False
    if guest is None or not any(each.leased for each in guest.addresses):
        return False
    for server in view.all(DHCP_SERVERS, port.network_id):
        state, node_id = view.get(NamespaceState, server.id), server.node_id
        if not has_live_shim(view, node_id) or (state and state.problem):
            continue
        applied = view.get(Applied, applied_id(node_id, Guest, port.id))
        if applied and applied.record == guest and state and state.current and view.get(LivePort, server.id):
            return False
        hopeful |= not why_closed(view, view.need(Port, server.id), node_id)
    return hopeful


def _dns_names(view: View, port: Port) -> tuple[str, ...]:
    """Only the network's project may answer for names outside its domain, which may be anybody's."""
    if not ("." in port.dns_name or (port.dns_name and port.dns_domain)):
        return ()
    network = view.need(Network, port.network_id)
    domain = network.domain(shim_settings(view).dns_domain)
    full = qualified(port.dns_name, domain)
    short = full.removesuffix(f".{domain}")
    if port.project_id != network.project_id:
        return (full,) if "." in short else (full, short)
    own = [qualified(short, port.dns_domain.rstrip("."))] if port.dns_domain else []
    return tuple(dict.fromkeys((full, short, *own)))


def _routes(subnet: Subnet) -> list[Route]:
    default = [Route(EVERYWHERE[subnet.ip_version], subnet.gateway_ip)] if subnet.gateway_ip else []
    return [*subnet.host_routes, *default]


def _own_routes(held: list[tuple[str, Subnet]], metadata_address: str) -> tuple[SubnetRoute, ...]:
    """The subnets' routes, without those that the kernel refuses or that would replace a connected route."""
    blocks = [ip_network(subnet.cidr) for _, subnet in held]
    no_routers = {metadata_address, "255.255.255.255", *(address for address, _ in held)}
    no_routers |= {
        str(each.broadcast_address) for each in blocks if each.version == 4 and each.prefixlen < 31
    }
    routes: dict[str, SubnetRoute] = {}
    for _, subnet in held:
        for route in _routes(subnet):
            hop = ip_address(route.nexthop)
            unfit = hop.is_multicast or hop.is_loopback or route.nexthop in no_routers
            if not unfit and ip_network(route.destination, strict=False) not in blocks:
                nexthop = "" if hop.is_unspecified else route.nexthop
                routes.setdefault(route.destination, SubnetRoute(route.destination, nexthop, subnet.id))
    return tuple(routes.values())


def _options(view: View, subnet: Subnet, own_address: str, domain: str) -> Iterator[DhcpOption]:
    # As in Neutron, a name server of all zeros means none at all.
    resolvers = tuple(each for each in subnet.dns_nameservers if each not in _ZEROS)
    if not subnet.dns_nameservers:
        resolvers = _server_addresses(view, subnet)
    if subnet.ip_version == 6:
        yield DhcpOption(6, dhcp.DNS_SERVER_6, resolvers)
        yield DhcpOption(6, dhcp.DOMAIN_SEARCH_6, (domain,))
        return
    yield DhcpOption(4, dhcp.DNS_SERVER, resolvers)
    # A client that gets routes ignores the router option, so the default route is among them.
    routes = {f"{shim_settings(view).metadata_address}/32": own_address}
    for route in _routes(subnet):
        routes.setdefault(route.destination, route.nexthop)
    gateway = routes.get(EVERYWHERE[4])
    # In this option dnsmasq would put its own address for zeros, and it forwards nothing.
    yield DhcpOption(4, dhcp.ROUTER, (gateway,) if gateway and gateway not in _ZEROS else ())
    for code in (dhcp.CLASSLESS_ROUTES, dhcp.MICROSOFT_ROUTES):
        yield DhcpOption(4, code, tuple(word for route in routes.items() for word in route))


def _server_addresses(view: View, subnet: Subnet) -> tuple[str, ...]:
    placed = (port for port in view.all(_DHCP_PORTS, subnet.network_id) if port.host_id)
    held = (fixed for port in placed for fixed in port.fixed_ips)
    return tuple(fixed.ip_address for fixed in held if fixed.subnet_id == subnet.id)
