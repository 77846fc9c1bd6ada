"""What what-if can judge of networks, subnets and ports."""

from collections.abc import Sequence

from controller.ipam.layout import overlap
from controller.model.judged import Concern, Judged
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.model.subnet import Subnet
from controller.pipeline.indexes import PORTS_BY_NETWORK, SUBNETS_BY_NETWORK, WIRED_NETWORKS
from controller.pipeline.program import View


def _of_port(view: View, port: Port, ports: Sequence[Port]) -> Concern:
    role = role_of(port.device_owner)
    if role is Role.INTERFACE and _is_a_dead_end(view, port):
        there = (each for each in ports if each.network_id == port.network_id)
        return Concern(frozenset(each.id for each in there if not role_of(each.device_owner)))
    return Concern() if role in (Role.INTERFACE, Role.GATEWAY) else Concern.of_port(port.id)


def _is_a_dead_end(view: View, interface: Port) -> bool:
    """Whether its router sends only what is for the network's own ports there, and takes no other's place."""
    network, router = view.need(Network, interface.network_id), view.get(Router, interface.device_id)
    if network.physical_network or network.external or router is None or router.routes:
        return False
    if any(each.router_id != router.id for each in view.all(PORTS_BY_NETWORK, (network.id, Role.INTERFACE))):
        return False
    wired = (each for id_ in view.find(WIRED_NETWORKS, None) for each in view.all(SUBNETS_BY_NETWORK, id_))
    own = view.all(SUBNETS_BY_NETWORK, network.id)
    return not any(overlap(one.cidr, other.cidr) for other in wired for one in own)


JUDGED = [
    Judged(Network, "admin_state_up port_security_enabled dhcp_servers dhcp_promised"),
    Judged(
        Subnet,
        "gateway_ip host_routes allocation_pools",
        plain="gateway_ip allocation_pools dns_nameservers",
    ),
    Judged(
        Port,
        "admin_state_up fixed_ips ip_allocation mac_address port_security_enabled security_groups "
        "allowed_address_pairs device_id device_owner host_id bound_at",
        plain="fixed_ips extra_dhcp_opts",
        concerns=_of_port,
    ),
]
