"""The rules of VPN services, and what their routers and ports must keep."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from baryon_plugins.vpn.api.policies import OPERATIONS
from baryon_plugins.vpn.model import OWNER, IPsecSiteConnection, VPNEndpointGroup, VPNService
from controller.model.errors import BadRequest, Conflict
from controller.model.port import Port, is_interface
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.services.service import Context, Event, Service, on
from controller.services.validation import Values
from controller.store.transaction import Transaction


def _routed_subnets(tx: Transaction, router_id: str) -> set[str]:
    interfaces = filter(is_interface, tx.find(Port, device_id=router_id))
    return {fixed.subnet_id for port in interfaces for fixed in port.fixed_ips}


def require_routed(context: Context, router_id: str, subnet_ids: Iterable[str]) -> None:
    if missing := set(subnet_ids) - _routed_subnets(context.tx, router_id):
        message = f"Subnet {min(missing)} is not connected to router {router_id}. Add it to the router first."
        raise BadRequest("SubnetIsNotConnectedToRouter", message)


class VPNServiceService(Service[VPNService]):
    model = VPNService
    paths = ("/v2.0/vpn/vpnservices",)
    extensions = (
        ("vpnaas", "VPN service"),
        ("vpn-aes-ccm-gcm", "VPN support for AES CCM, GCM modes"),
        ("vpn-aes-ctr", "VPN support for AES CTR mode"),
    )
    operations = OPERATIONS

    def build(self, values: Values) -> VPNService:
        service = VPNService(**values)
        router = self.context.service(Router).get_to_change(service.router_id)
        if not router.gw_port_id:
            raise BadRequest("RouterIsNotExternal", f"Router {router.id} has no external gateway. Set one.")
        if service.subnet_id:
            require_routed(self.context, router.id, [self.context.service(Subnet).get(service.subnet_id).id])
        own = {"device_owner": OWNER, "device_id": service.id}
        own["network_id"] = self._ports.get(router.gw_port_id).network_id
        # An import brings the port first.
        port = next(iter(self.tx.find(Port, **own)), None) or self._ports.add(project_id="", **own)
        return replace(service, port_id=port.id)

    def release(self, resource: VPNService) -> None:
        for user in self.tx.find(IPsecSiteConnection, vpnservice_id=resource.id):
            message = (
                f"VPN service {resource.id} still has connections, such as {user.id}. Delete them first."
            )
            raise Conflict("VPNServiceInUse", message)

    def remove(self, resource: VPNService) -> None:
        super().remove(resource)
        self._ports.remove_where(device_owner=OWNER, device_id=resource.id)

    def derive(self, resources: Sequence[VPNService]) -> Sequence[Values]:
        ports = self.tx.among(Port, "id", [each.port_id for each in resources if each.port_id])
        held = {
            (port.device_id, 6 if ":" in fixed.ip_address else 4): fixed.ip_address
            for port in ports
            for fixed in reversed(port.fixed_ips)
        }
        return [{f"external_v{v}_ip": held.get((each.id, v)) for v in (4, 6)} for each in resources]

    @on(Event.DELETING, Router)
    def hold_router(self, router: Router) -> None:
        for service in self.tx.find(VPNService, router_id=router.id):
            message = f"Router {router.id} and its gateway are in use by VPN service {service.id}."
            raise Conflict("RouterInUse", message)

    @on(Event.UPDATED, Router)
    def hold_gateway(self, old: Router, new: Router) -> None:
        if old.gw_port_id and old.gw_port_id != new.gw_port_id:
            self.hold_router(old)

    @on(Event.DELETING, Port)
    def hold_port(self, port: Port) -> None:
        for service in self.tx.find(VPNService, port_id=port.id) if port.device_owner == OWNER else ():
            message = f"Port {port.id} belongs to VPN service {service.id}. Delete the service instead."
            raise Conflict("ServicePortInUse", message)

    @on(Event.UPDATED, Port)
    def check_changed_port(self, old: Port, new: Port) -> None:
        fixed = ("device_owner", "device_id", "port_security_enabled", "host_id")
        if any(getattr(old, name) != getattr(new, name) for name in fixed):
            self.hold_port(old)
        if is_interface(old) and (old.device_id, old.fixed_ips) != (new.device_id, new.fixed_ips):
            for service in self.tx.find(VPNService, router_id=old.device_id):
                held = {each.subnet_id for each in old.fixed_ips}
                self._hold_subnets(service, held - _routed_subnets(self.tx, service.router_id))

    def _hold_subnets(self, service: VPNService, leaving: set[str]) -> None:
        if service.subnet_id in leaving:
            message = f"Subnet {service.subnet_id} is used by VPN service {service.id}."
            raise Conflict("SubnetInUseByVPNService", message)
        for user in self.tx.find(IPsecSiteConnection, vpnservice_id=service.id):
            group = self.tx.get(VPNEndpointGroup, user.local_ep_group_id or "")
            if group and (used := leaving & set(group.endpoints)):
                message = f"Subnet {min(used)} is used by VPN connection {user.id}."
                raise Conflict("SubnetInUseByIPsecSiteConnection", message)

    @property
    def _ports(self) -> Service[Port]:
        return self.context.elevated().service(Port)
