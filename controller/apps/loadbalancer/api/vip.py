"""The port that holds a load balancer's addresses, and those by which it reaches members.

None needs a security group, since haproxy is all that listens behind them. Those that one has apply.
"""

from ipaddress import ip_network

import sqlalchemy as sa

from controller.apps.loadbalancer.model import BACKEND_OWNER, VIP_OWNER, LoadBalancer, Member
from controller.apps.loadbalancer.values import Vip
from controller.ipam.layout import contains
from controller.model.errors import Conflict, InvalidInput
from controller.model.network import Network
from controller.model.port import GATEWAY_OWNER, ROUTER_INTERFACE_PREFIX, FixedIp, FixedIpRequest, Port
from controller.model.subnet import Subnet
from controller.services.service import Context
from controller.services.validation import Values
from controller.store.tables import table_of

_MOST_BACKEND_PORTS = 10


def take_port(context: Context, values: Values) -> Values:
    """Make or borrow the port that a request to create asks for. Returns the load balancer's VIP fields."""
    borrowed = bool(values.get("vip_port_id"))
    port = _unused_port(context, values) if borrowed else _new_port(context, values)
    if values.get("vip_network_id") not in (None, port.network_id):
        raise InvalidInput("vip_network_id", f"the VIP's port or subnet is on network {port.network_id}")
    free = list(port.fixed_ips)
    vip = _pick(free, values.get("vip_subnet_id"), values.get("vip_address"))
    others = [_pick(free, each.subnet_id, each.ip_address) for each in values.get("additional_vips", ())]
    for subnet in context.tx.among(Subnet, "id", {each.subnet_id for each in (vip, *others)}):
        if subnet.delegated:
            raise InvalidInput("the VIP", f"subnet {subnet.id} has a delegated prefix, which may change")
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


def backend_ports(context: Context, balancer_id: str) -> list[Port]:
    return context.tx.find(Port, device_id=balancer_id, device_owner=BACKEND_OWNER)


def reach(context: Context, balancer: LoadBalancer, subnet: Subnet) -> None:
    """Plug a port into a subnet of members, as Octavia does, unless the VIP's network leads there."""
    home, held = balancer.vip_network_id, backend_ports(context, balancer.id)
    if subnet.network_id == home or any(
        subnet.id == each.subnet_id for port in held for each in port.fixed_ips
    ):
        return
    if _routers(context, home) & _routers(context, subnet.network_id, GATEWAY_OWNER):
        return
    if len(held) == _MOST_BACKEND_PORTS:
        message = (
            f"Load balancer {balancer.id} may have members in {_MOST_BACKEND_PORTS} unrouted subnets at most."
        )
        raise Conflict("LimitExceeded", message)
    vip = context.elevated().service(Port).get(balancer.vip_port_id)
    for other in context.tx.among(
        Subnet, "id", {each.subnet_id for port in (vip, *held) for each in port.fixed_ips}
    ):
        if ip_network(other.cidr).overlaps(ip_network(subnet.cidr)):
            cause = f"it overlaps subnet {other.id} ({other.cidr}), which the load balancer is in already"
            raise InvalidInput("subnet_id", cause)
    port = context.service(Port).add(
        name=f"lb-{balancer.id}-backend",
        project_id=balancer.project_id,
        network_id=subnet.network_id,
        fixed_ips=(FixedIpRequest(subnet.id),),
        security_groups=(),
    )
    owner = {"device_owner": BACKEND_OWNER, "device_id": balancer.id, "host_id": vip.host_id}
    context.elevated().service(Port).change(port, **owner)


def subnets_in_use(context: Context, balancer_id: str) -> set[str]:
    members = table_of(Member).c
    named = sa.select(members.subnet_id).where(members.loadbalancer_id == balancer_id).distinct()
    return set(context.tx.scalars(named))


def give_up_backend_ports(context: Context, balancer_id: str) -> None:
    """Those in a subnet that no member names any more."""
    if ports := backend_ports(context, balancer_id):
        used = subnets_in_use(context, balancer_id)
        for port in ports:
            if used.isdisjoint(each.subnet_id for each in port.fixed_ips):
                context.elevated().service(Port).remove(port)


def _routers(context: Context, network_id: str, *other_owners: str) -> set[str]:
    ports = context.elevated().service(Port)
    columns = ports.table.c
    owned = columns.device_owner.in_([ROUTER_INTERFACE_PREFIX, *other_owners])
    return {port.device_id for port in ports.find(columns.network_id == network_id, owned)}


def check_port_change(balancer: LoadBalancer, old: Port, new: Port) -> None:
    fixed = ("device_owner", "device_id", "port_security_enabled", "allowed_address_pairs")
    changed = [name for name in fixed if getattr(old, name) != getattr(new, name)]
    is_vip = old.id == balancer.vip_port_id
    needed = balancer.addresses if is_vip else [each.ip_address for each in old.fixed_ips]
    if not {each.ip_address for each in new.fixed_ips}.issuperset(needed):
        changed.append("fixed_ips")
    if old.admin_state_up and not new.admin_state_up:
        changed.append("admin_state_up")
    if changed:
        role = "is the VIP of" if is_vip else "leads to members of"
        message = f"Port {old.id} {role} load balancer {balancer.id}, so its {changed[0]} cannot change."
        raise Conflict("PortInUse", message)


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
