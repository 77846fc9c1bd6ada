"""What what-if can judge of routers and NAT."""

from controller.model.floatingip import FloatingIp
from controller.model.judged import Concern, Judged
from controller.model.port_forwarding import PortForwarding
from controller.model.router import Router

_FORWARDED = "internal_ip_address internal_port_id"

JUDGED = [
    Judged(Router, "admin_state_up gw_port_id enable_snat routes"),
    Judged(
        FloatingIp,
        "router_id port_id fixed_ip_address",
        plain="floating_ip_address floating_port_id port_id fixed_ip_address",
        concerns=lambda view, floating, _: Concern.of_port(floating.port_id),
    ),
    Judged(
        PortForwarding,
        f"protocol external_port internal_port external_port_range internal_port_range {_FORWARDED}",
        plain=_FORWARDED,
        concerns=lambda view, forwarding, _: Concern.of_port(forwarding.internal_port_id),
    ),
]
