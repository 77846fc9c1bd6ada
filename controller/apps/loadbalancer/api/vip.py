"""The port that holds a load balancer's addresses.

It needs no security group, since haproxy is all that listens behind it. Those that it has apply.
"""

from controller.apps.loadbalancer.model import VIP_OWNER, LoadBalancer
from controller.apps.loadbalancer.values import Vip
from controller.ipam.layout import contains
from controller.model.errors import Conflict, InvalidInput
from controller.model.network import Network
from controller.model.port import FixedIp, FixedIpRequest, Port
from controller.model.subnet import Subnet
from controller.services.service import Context
from controller.services.validation import Values


def take_port(context: Context, values: Values) -> Values:
    """Make or borrow the port that a request to create asks for. Returns the load balancer's VIP fields."""
    borrowed = bool(values.get("vip_port_id"))
    port = _unused_port(context, values) if borrowed else _new_port(context, values)
    if values.get("vip_network_id") not in (None, port.network_id):
        raise InvalidInput("vip_network_id", f"the VIP's port or subnet is on network {port.network_id}")
    free = list(port.fixed_ips)
    vip = _pick(free, values.get("vip_subnet_id"), values.get("vip_address"))
    others = [_pick(free, each.subnet_id, each.ip_address) for each in values.get("additional_vips", ())]
    context.elevated().service(Port).change(port, device_owner=VIP_OWNER, device_id=values["id"], host_id="")
    return {
        "vip_port_id": port.id,
        "vip_network_id": port.network_id,
        "vip_subnet_id": vip.subnet_id,
        "vip_address": vip.ip_address,
        "additional_vips": tuple(Vip(each.subnet_id, each.ip_address) for each in others),
        "borrows_port": borrowed,
    }


def give_up_port(context: Context, balancer: LoadBalancer) -> None:
    ports = context.elevated().service(Port)
    port = ports.get(balancer.vip_port_id)
    if balancer.borrows_port:
        ports.change(port, device_owner="", device_id="", host_id="")
    else:
        ports.remove(port)


def check_port_change(balancer: LoadBalancer, old: Port, new: Port) -> None:
    fixed = ("device_owner", "device_id", "port_security_enabled", "allowed_address_pairs")
    changed = [name for name in fixed if getattr(old, name) != getattr(new, name)]
    if not {each.ip_address for each in new.fixed_ips}.issuperset(balancer.addresses):
        changed.append("fixed_ips")
    if old.admin_state_up and not new.admin_state_up:
        changed.append("admin_state_up")
    if changed:
        raise Conflict(
            "PortInUse",
            f"Port {old.id} is the VIP of load balancer {balancer.id}, so its {changed[0]} cannot change.",
        )


def _unused_port(context: Context, values: Values) -> Port:
    port = context.service(Port).get_to_change(values["vip_port_id"])
    if port.device_id or port.trusted:
        message = f"Port {port.id} is in use by {port.device_id or port.device_owner}. Give the VIP another."
        raise Conflict("PortInUse", message)
    return port


def _new_port(context: Context, values: Values) -> Port:
    subnet = _subnet(context, values)
    vips = (Vip(subnet.id, values.get("vip_address")), *values.get("additional_vips", ()))
    return context.service(Port).add(
        name=f"lb-{values['id']}",
        project_id=values["project_id"],
        network_id=subnet.network_id,
        fixed_ips=tuple(FixedIpRequest(vip.subnet_id, vip.ip_address) for vip in vips),
        security_groups=(),
    )


def _subnet(context: Context, values: Values) -> Subnet:
    if subnet_id := values.get("vip_subnet_id"):
        return context.service(Subnet).get(subnet_id)
    if not values.get("vip_network_id"):
        raise InvalidInput("the VIP", "it needs a vip_subnet_id, vip_network_id or vip_port_id")
    network, address = context.service(Network).get(values["vip_network_id"]), values.get("vip_address")
    subnets = context.tx.find(Subnet, network_id=network.id)
    if fitting := [subnet for subnet in subnets if not address or contains(subnet.cidr, address)]:
        return min(fitting, key=lambda subnet: subnet.ip_version)
    raise InvalidInput("vip_network_id", f"network {network.id} has no subnet for {address or 'a VIP'}")


def _pick(free: list[FixedIp], subnet_id: str | None, address: str | None) -> FixedIp:
    for fixed in free:
        if subnet_id in (None, fixed.subnet_id) and address in (None, fixed.ip_address):
            free.remove(fixed)
            return fixed
    raise InvalidInput("vip_port_id", f"the port has no address for {address or subnet_id or 'a VIP'}")
