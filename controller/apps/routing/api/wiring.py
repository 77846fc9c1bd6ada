"""What a router is connected to, and the rules that its connections must keep."""

from collections.abc import Collection, Iterable, Sequence

from controller.ipam.layout import contains, overlap
from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.port import DHCP_OWNER, ROUTER_INTERFACE_PREFIX, Port, is_interface
from controller.model.port_forwarding import PortForwarding
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.model.values import Route
from controller.services.policy import ACROSS_PROJECTS
from controller.services.service import Service
from controller.store.tables import table_of
from controller.store.transaction import Transaction


def is_rewired(old: Port, new: Port) -> bool:
    """Whether its owner or its addresses have changed."""
    return any(
        getattr(old, name) != getattr(new, name) for name in ("device_id", "device_owner", "fixed_ips")
    )


def subnet_ids(*ports: Port) -> set[str]:
    return {fixed.subnet_id for port in ports for fixed in port.fixed_ips}


class Wiring:
    """One router's ports, as they are stored now."""

    def __init__(self, tx: Transaction, router: Router) -> None:
        self._tx, self.router = tx, router
        self.interfaces = [port for port in tx.find(Port, device_id=router.id) if is_interface(port)]
        self.gateway = tx.get(Port, router.gw_port_id) if router.gw_port_id else None
        self.ports = [*self.interfaces, *([self.gateway] if self.gateway else [])]

    def subnets(self, *ports: Port) -> list[Subnet]:
        return self._tx.among(Subnet, "id", subnet_ids(*ports))

    def external_subnets(self) -> list[Subnet]:
        """With those where the gateway has no address, since a floating IP may have one there."""
        return self._tx.find(Subnet, network_id=self.gateway.network_id) if self.gateway else []

    def check_room_for(self, subnets: Iterable[Subnet], port_id: str = "") -> None:
        """Refuse subnets that clash with those of any port but this one."""
        held = self.subnets(*(port for port in self.interfaces if port.id != port_id))
        if port_id != self.router.gw_port_id:
            held += self.external_subnets()
        for subnet in subnets:
            for other in held:
                if other.id == subnet.id:
                    raise InvalidInput("router", f"it already has a port on subnet {subnet.id}")
                if subnet.has_prefix and overlap(subnet.cidr, other.cidr):
                    raise InvalidInput(
                        "router",
                        f"cidr {subnet.cidr} of subnet {subnet.id} overlaps with cidr {other.cidr} of subnet "
                        f"{other.id}, which the router is connected to",
                    )

    def check_interface(self, port: Port, added: Collection[str]) -> None:
        """Check an interface that has just come to the subnets with these ids."""
        subnets = self.subnets(port)
        if not subnets:
            raise InvalidInput("router", f"its port {port.id} must have at least one fixed IP")
        if sum(subnet.ip_version == 4 for subnet in subnets) > 1:
            raise InvalidInput("router", f"its port {port.id} cannot have several IPv4 subnets")
        self.check_room_for([subnet for subnet in subnets if subnet.id in added], port.id)
        sibling = self.ipv6_interface(port.network_id, but=port.id)
        if sibling and any(subnet.ip_version == 6 for subnet in subnets):
            cause = f"its port {sibling.id} already has IPv6 subnets of that network; add others by subnet_id"
            raise InvalidInput("router", cause)

    def ipv6_interface(self, network_id: str, but: str = "") -> Port | None:
        """All of a network's IPv6 subnets share one port, so that guests hear one router."""
        for port in self.interfaces:
            has_ipv6 = any(":" in fixed.ip_address for fixed in port.fixed_ips)
            if has_ipv6 and port.network_id == network_id and port.id != but:
                return port
        return None

    def check_routes(self, routes: Sequence[Route]) -> None:
        own = {fixed.ip_address for port in self.ports for fixed in port.fixed_ips}
        stranded = self._stranded(routes)
        delegated = [each.cidr for each in self.subnets(*self.interfaces) if each.delegated] if routes else []
        for route in routes:
            if (":" in route.destination) != (":" in route.nexthop):
                cause = "the destination and the nexthop are of different IP versions"
            elif route.nexthop in own:
                cause = "the nexthop is used by router"
            elif any(contains(cidr, route.nexthop) for cidr in delegated):
                cause = "the nexthop is in a delegated prefix, which may change"
            elif route in stranded:
                cause = "the nexthop is not connected with router; add an interface on its subnet first"
            else:
                continue
            message = f"Invalid format for routes: {route.destination} via {route.nexthop}, {cause}."
            raise BadRequest("InvalidRoutes", message)

    def check_nothing_needs(self, lost: Collection[str]) -> None:
        """Check a router that has just left the subnets with these ids."""
        for route in self._stranded(self.router.routes):
            raise Conflict(
                "RouterInterfaceInUseByRoute",
                f"Router {self.router.id} needs that port for its route to {route.destination} via "
                f"{route.nexthop}. Remove the route first.",
            )
        cidrs = [subnet.cidr for subnet in self._tx.among(Subnet, "id", lost)]
        for floating_ip_id, address in self._translated():
            if any(contains(cidr, address) for cidr in cidrs):
                raise Conflict(
                    "RouterInterfaceInUseByFloatingIP",
                    f"Router {self.router.id} needs that interface to lead floating IP {floating_ip_id} to "
                    f"{address}. Disassociate it, or delete its port forwardings, first.",
                )

    def check_can_translate(self, port: Port, address: str, external_network_id: str) -> None:
        """For a router that was named. It may reach the port by its routes, through other routers."""
        subnet_id = _subnet_id_of(port, address)
        if not (self.gateway and self.gateway.network_id == external_network_id):
            message = f"Router {self.router.id} has no external gateway on network {external_network_id}."
            raise Conflict("Conflict", message)
        for subnet in (*self.subnets(*self.interfaces), *self.external_subnets()):
            if subnet.id != subnet_id and contains(subnet.cidr, address):
                cause = (
                    f"the router would send {address} to its subnet {subnet.id}, and not to port {port.id}"
                )
                raise InvalidInput("router_id", cause)

    def _stranded(self, routes: Sequence[Route]) -> set[Route]:
        cidrs = [subnet.cidr for subnet in self.subnets(*self.ports)] if routes else []
        nexthops = {route.nexthop for route in routes}
        connected = {nexthop for nexthop in nexthops if any(contains(cidr, nexthop) for cidr in cidrs)}
        return {route for route in routes if route.nexthop not in connected}

    def _translated(self) -> list[tuple[str, str]]:
        floating_ips = self._tx.find(FloatingIp, router_id=self.router.id)
        forwardings = self._tx.among(PortForwarding, "floatingip_id", [each.id for each in floating_ips])
        pointed = [(each.id, each.fixed_ip_address) for each in floating_ips if each.fixed_ip_address]
        return pointed + [(each.floatingip_id, each.internal_ip_address) for each in forwardings]


def router_between(tx: Transaction, port: Port, address: str, external_network_id: str) -> str:
    """The id of the router that can translate this address of a port. The subnet's gateway comes first."""
    [subnet] = tx.find(Subnet, id=_subnet_id_of(port, address))
    ports = table_of(Port)
    here = (ports.c.network_id == port.network_id) & ports.c.device_owner.startswith(ROUTER_INTERFACE_PREFIX)
    interfaces = tx.select(Port, ports.select().where(here).order_by(ports.c.key))
    routers = tx.among(Router, "id", {interface.device_id for interface in interfaces})
    gateways = tx.among(Port, "id", {router.gw_port_id for router in routers})
    reaching = {gateway.device_id for gateway in gateways if gateway.network_id == external_network_id}
    candidates = [
        (each.ip_address == subnet.gateway_ip, interface.device_id)
        for interface in interfaces
        for each in interface.fixed_ips
        if each.subnet_id == subnet.id and interface.device_id in reaching
    ]
    if not candidates:
        raise NotFound(
            "ExternalGatewayForFloatingIPNotFound",
            f"External network {external_network_id} is not reachable from subnet {subnet.id}, so port "
            f"{port.id} cannot have a floating IP. Add the subnet to a router whose gateway is on it.",
        )
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _subnet_id_of(port: Port, address: str) -> str:
    for fixed in port.fixed_ips:
        if fixed.ip_address == address and ":" not in address:
            return fixed.subnet_id
    raise InvalidInput("the fixed address", f"port {port.id} does not have the IPv4 address {address}")


def inside_port(ports: Service[Port], id_: str, floating_ip: FloatingIp) -> Port:
    """A port that the caller may lead this floating IP to."""
    port = ports.get(id_)
    if port.project_id != floating_ip.project_id and not ports.caller.may(ACROSS_PROJECTS):
        raise BadRequest("BadRequest", f"Port {port.id} and the floating IP belong to different projects.")
    if port.device_owner == DHCP_OWNER:
        raise BadRequest("BadRequest", f"Port {port.id} is a DHCP server's, and cannot have a floating IP.")
    return port
