"""What what-if can judge of networks, subnets and ports."""

from controller.model.judged import Concern, Judged
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router_port import Role, role_of
from controller.model.subnet import Subnet

_ROUTING = Role.INTERFACE, Role.GATEWAY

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
        concerns=lambda view, port, _: (
            Concern() if role_of(port.device_owner) in _ROUTING else Concern.of_port(port.id)
        ),
    ),
]
