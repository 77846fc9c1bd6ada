"""Floating IPs: their address, and the port that they point at."""

from collections.abc import Sequence
from dataclasses import replace
from types import MappingProxyType

from controller.apps.routing.api.wiring import Wiring, inside_port, is_rewired, router_between
from controller.model.errors import BadRequest, Conflict, InvalidInput
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import FLOATING_OWNER, FixedIpRequest, Port
from controller.model.port_forwarding import PortForwarding
from controller.model.resource import DOWN
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.services.service import Event, Service, on
from controller.services.shared_rules import external_network
from controller.services.validation import Values

_PORT_DETAILS = ("name", "network_id", "mac_address", "admin_state_up", "status", "device_id", "device_owner")
# As in Neutron, without the ranges: clients compare these whole.
_FORWARDING_DETAILS = (
    *("id", "protocol", "external_port"),
    *("internal_ip_address", "internal_port", "internal_port_id"),
)


class FloatingIpService(Service[FloatingIp]):
    model = FloatingIp
    paths = ("/v2.0/floatingips",)
    extensions = (
        ("fip-port-details", "Floating IP Port Details Extension"),
        ("floating-ip-router-writable", "Floating IP Router (writable)"),
    )
    blank_update = MappingProxyType({"port_id": None})

    def build(self, values: Values) -> FloatingIp:
        network = external_network(self.context.service(Network), values["floating_network_id"])
        own = self._own_port(
            network, values["id"], values.pop("subnet_id", None), values.get("floating_ip_address")
        )
        target = [values.pop(name, None) for name in ("port_id", "fixed_ip_address", "router_id")]
        values |= {"floating_port_id": own.id, "floating_ip_address": own.fixed_ips[0].ip_address}
        return self._pointed(FloatingIp(**values), *target)

    def revise(self, old: FloatingIp, values: Values) -> FloatingIp:
        port_id = values.pop("port_id", old.port_id)
        address = values.pop("fixed_ip_address", old.fixed_ip_address if port_id == old.port_id else None)
        stays = (port_id, address) == (old.port_id, old.fixed_ip_address)
        router_id = values.pop("router_id", old.router_id if stays else None)
        new = replace(old, **values)
        if stays and router_id == old.router_id:
            return new
        if self.tx.find(PortForwarding, floatingip_id=old.id):
            message = f"Floating IP {old.floating_ip_address} has port forwardings. Delete them first."
            raise Conflict("FipInUseByPortForwarding", message)
        return self._pointed(new, port_id, address, router_id)

    def remove(self, resource: FloatingIp) -> None:
        super().remove(resource)
        ports = self.context.elevated().service(Port)
        ports.remove(ports.get(resource.floating_port_id))

    def derive(self, resources: Sequence[FloatingIp]) -> Sequence[Values]:
        ports = self.tx.among(Port, "id", {each.port_id for each in resources if each.port_id})
        details = {port.id: _pick(port, _PORT_DETAILS) for port in ports}
        forwardings: dict[str, list[Values]] = {each.id: [] for each in resources}
        for forwarding in self.tx.among(PortForwarding, "floatingip_id", forwardings):
            forwardings[forwarding.floatingip_id].append(_pick(forwarding, _FORWARDING_DETAILS))
        return [
            {"port_details": details.get(each.port_id or ""), "port_forwardings": tuple(forwardings[each.id])}
            for each in resources
        ]

    @on(Event.UPDATED, Port)
    def hold_addresses(self, old: Port, new: Port) -> None:
        if is_rewired(old, new):
            self._refuse_if_own(old)
        if old.ipv4_addresses - new.ipv4_addresses:
            for each in self.tx.find(FloatingIp, port_id=new.id):
                if all(fixed.ip_address != each.fixed_ip_address for fixed in new.fixed_ips):
                    raise InvalidInput(
                        "fixed_ips",
                        f"floating IP {each.floating_ip_address} points at {each.fixed_ip_address}; "
                        "disassociate it first",
                    )

    @on(Event.DELETING, Port)
    def let_go_of_port(self, port: Port) -> None:
        self._refuse_if_own(port)
        for each in self.tx.find(FloatingIp, port_id=port.id):
            self.change(each, port_id=None)

    def _refuse_if_own(self, port: Port) -> None:
        if port.device_owner == FLOATING_OWNER and self.tx.find(FloatingIp, floating_port_id=port.id):
            message = (
                f"Port {port.id} belongs to floating IP {port.device_id}. Change or delete that instead."
            )
            raise Conflict("ServicePortInUse", message)

    def _own_port(self, network: Network, id_: str, subnet_id: str | None, address: str | None) -> Port:
        subnets = self.tx.find(Subnet, network_id=network.id, ip_version=4)
        if not subnets:
            raise BadRequest("BadRequest", f"Network {network.id} does not contain any IPv4 subnet.")
        if address and ":" in address:
            raise InvalidInput(
                "floating_ip_address", f"{address} is not IPv4, and IPv6 is routed without NAT"
            )
        if subnet_id and self.context.service(Subnet).get(subnet_id) not in subnets:
            raise InvalidInput("subnet_id", f"{subnet_id} is not an IPv4 subnet of network {network.id}")
        if address and any(address == subnet.gateway_ip for subnet in subnets):
            raise InvalidInput("floating_ip_address", f"{address} is the gateway of its subnet")
        asked = {"fixed_ips": (FixedIpRequest(subnet_id, address),)} if subnet_id or address else {}
        ports = self.context.elevated().service(Port)
        return ports.add(
            network_id=network.id, project_id="", device_id=id_, device_owner=FLOATING_OWNER, **asked
        )

    def _pointed(
        self, floating_ip: FloatingIp, port_id: str | None, address: str | None, router_id: str | None
    ) -> FloatingIp:
        router = self.context.service(Router).get_to_change(router_id) if router_id else None
        if port_id:
            port = inside_port(self.context.service(Port), port_id, floating_ip)
            address = address or _only_ipv4_address(port)
            if router:
                Wiring(self.tx, router).check_can_translate(port, address, floating_ip.floating_network_id)
                router_id = router.id
            else:
                router_id = router_between(self.tx, port, address, floating_ip.floating_network_id)
            self._check_is_untranslated(floating_ip, port, address, router_id)
        elif address or router_id:
            field = "fixed_ip_address" if address else "router_id"
            raise InvalidInput(field, "it cannot be specified without a port_id")
        return replace(
            floating_ip, port_id=port_id, fixed_ip_address=address, router_id=router_id, status=DOWN
        )

    def _check_is_untranslated(
        self, floating_ip: FloatingIp, port: Port, address: str, router_id: str
    ) -> None:
        twins = self.tx.find(
            FloatingIp,
            port_id=port.id,
            fixed_ip_address=address,
            floating_network_id=floating_ip.floating_network_id,
        )
        # A router knows a port only by its address.
        for other in (*twins, *self.tx.find(FloatingIp, router_id=router_id, fixed_ip_address=address)):
            if other.id != floating_ip.id:
                held = other.floating_ip_address
                message = f"{address} of port {other.port_id} already has the floating IP {held}."
                raise Conflict("FloatingIPPortAlreadyAssociated", message)
        if self.tx.find(PortForwarding, internal_port_id=port.id, internal_ip_address=address):
            message = f"Port forwardings lead to {address} of port {port.id}. Delete them first."
            raise Conflict("PortHasPortForwarding", message)


def _only_ipv4_address(port: Port) -> str:
    addresses = [fixed.ip_address for fixed in port.fixed_ips if ":" not in fixed.ip_address]
    if not addresses:
        raise InvalidInput("port_id", f"port {port.id} has no fixed IPv4 address")
    if len(addresses) > 1:
        raise InvalidInput(
            "port_id", f"port {port.id} has several IPv4 addresses; name one as fixed_ip_address"
        )
    return addresses[0]


def _pick(resource: object, names: Sequence[str]) -> Values:
    return {name: getattr(resource, name) for name in names}
