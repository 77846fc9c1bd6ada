"""What a network's DHCP, DNS and metadata servers should serve, and to whom."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from controller.model import dhcp
from controller.model.dhcp import DhcpOption, hostname, qualified
from controller.model.network import Network
from controller.model.port import Port
from controller.model.shim import Guest, GuestAddress, GuestOption, ShimService
from controller.model.subnet import Subnet
from controller.pipeline.indexes import SUBNETS_BY_NETWORK
from controller.pipeline.program import Index, View, rule
from controller.pipeline.shims import SERVED, leased_routes, shim_settings
from controller.pipeline.values import EVERYWHERE

_ZEROS = ("0.0.0.0", "::")
_DHCP_PORTS = Index(Port, lambda port: [port.network_id] if port.serves_dhcp else [])


@dataclass(frozen=True, slots=True)
class ServedSubnet:
    id: str
    cidr: str
    options: tuple[GuestOption, ...]
    stateless: bool


@dataclass(frozen=True, slots=True)
class Dhcp:
    subnets: tuple[ServedSubnet, ...]
    domain: str
    lease_seconds: int


@rule(ShimService, Port)
def ask_for_servers(view: View, port_id: str) -> ShimService | None:
    port = view.need(Port, port_id)
    if not port.serves_dhcp:
        return None
    settings = shim_settings(view)
    domain = view.need(Network, port.network_id).domain(settings.dns_domain)
    held = {fixed.subnet_id: fixed.ip_address for fixed in port.fixed_ips}
    subnets = tuple(
        ServedSubnet(
            each.id, each.cidr, _told(_options(view, each, held[each.id], domain)), each.autoconfigured
        )
        for each in (view.need(Subnet, id_) for id_ in held)
        if each.speaks_dhcp
    )
    daemons: dict[str, object] = {"dhcp": Dhcp(subnets, domain, settings.lease_seconds)} if held else {}
    metadata: tuple[str, ...] = ()
    if any(each.ip_version == 4 for each in view.all(SUBNETS_BY_NETWORK, port.network_id)):
        daemons["metadata"], metadata = settings.metadata_address, (settings.metadata_address,)
    return ShimService(id=port_id, port_id=port_id, daemons=daemons, serves_guests=True, answers_at=metadata)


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
        options=_told(option.parse() for option in port.extra_dhcp_opts if option.is_served),
        instance_id=port.device_id if has_identity else "",
        project_id=port.project_id if has_identity else "",
    )


def _told(options: Iterable[DhcpOption]) -> tuple[GuestOption, ...]:
    return tuple(
        GuestOption(each.ip_version, f"{each.condition}{each.code}", each.values, each.text)
        for each in options
    )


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
    for route in leased_routes(view, subnet):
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
