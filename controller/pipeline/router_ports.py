"""A router's port, as its records make it."""

from controller.model.address_scope import AddressScope
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import FixedIp, Port
from controller.model.router import Router
from controller.model.router_port import Role, RouterAddress, RouterPort, role_of
from controller.model.subnet import NO_PREFIX_YET, Subnet
from controller.model.subnetpool import SubnetPool
from controller.pipeline.addresses import link_local
from controller.pipeline.old_bridges import old_agents_serve
from controller.pipeline.program import View
from controller.pipeline.values import NO_SCOPE


def scope_of(view: View, subnet: Subnet) -> int:
    """The key of its address scope."""
    scope_id = subnet.subnetpool_id and view.need(SubnetPool, subnet.subnetpool_id).address_scope_id
    return view.need(AddressScope, scope_id).key if scope_id else NO_SCOPE


def _outside_scope(view: View, router: Router) -> int:
    """A delegated prefix is in the scope of the network that it comes from."""
    gateway = view.get(Port, router.gw_port_id or "")
    subnets = (view.need(Subnet, each.subnet_id) for each in (gateway.fixed_ips if gateway else ()))
    return next((scope_of(view, each) for each in subnets if each.ip_version == 6), NO_SCOPE)


def _address(view: View, router: Router, fixed: FixedIp, role: Role) -> RouterAddress:
    subnet = view.need(Subnet, fixed.subnet_id)
    has_upstream = role is Role.GATEWAY and subnet.gateway_ip != fixed.ip_address
    return RouterAddress(
        ip_address=fixed.ip_address,
        version=subnet.ip_version,
        cidr=subnet.cidr,
        subnet_id=subnet.id,
        upstream=subnet.gateway_ip if has_upstream else None,
        scope=_outside_scope(view, router) if subnet.delegated else scope_of(view, subnet),
    )


def router_port(view: View, port_id: str) -> RouterPort | None:
    port = view.need(Port, port_id)
    if (role := role_of(port.device_owner)) is None:
        return None
    floating = view.need(FloatingIp, port.device_id) if role is Role.FLOATING else None
    router = view.need(Router, (floating.router_id or "") if floating else port.device_id)
    # In Neutron, a network's owner may give a port any device_id, also that of another project's router.
    if role is not Role.INTERFACE and port.id != (
        floating.floating_port_id if floating else router.gw_port_id
    ):
        return None
    network = view.need(Network, port.network_id)
    if not (router.admin_state_up and port.admin_state_up and network.admin_state_up):
        return None
    if old_agents_serve(view):
        return None
    if floating and floating.port_id and view.need(Port, floating.port_id).refuses_nat:
        return None
    addresses = [_address(view, router, fixed, role) for fixed in port.fixed_ips]
    if any(address.version == 6 for address in addresses):
        addresses.append(RouterAddress(ip_address=link_local(port.mac_address), version=6, cidr="fe80::/64"))
    return RouterPort(
        id=port.id,
        role=role,
        key=port.key,
        router_id=router.id,
        router_key=router.key,
        network_id=network.id,
        network_key=network.key,
        mtu=network.mtu,
        mac_address=port.mac_address,
        addresses=tuple(each for each in addresses if each.cidr != NO_PREFIX_YET),
        floatingip_id=floating.id if floating else "",
    )
