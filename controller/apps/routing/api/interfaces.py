"""Gives a router an interface, or takes one away. The routers' service checks the port as it changes."""

from dataclasses import dataclass, replace
from typing import Self

from pydantic import model_validator

from controller.apps.routing.api.wiring import Wiring, subnet_ids
from controller.ipam.layout import number_of, span_of
from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.port import ROUTER_INTERFACE_PREFIX, FixedIpRequest, Port, is_interface
from controller.model.rbac_policy import AS_SHARED, RbacPolicy
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.model.values import Id, closed
from controller.services.policy import FOR_PROJECT
from controller.services.service import Context


@closed
@dataclass(frozen=True)
class InterfaceRequest:
    subnet_id: Id | None = None
    port_id: Id | None = None

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.subnet_id or self.port_id):
            raise ValueError("Either subnet_id or port_id must be specified")
        return self


class Interfaces:
    """Serves one change of one router."""

    def __init__(self, context: Context, router: Router) -> None:
        self._context, self._router = context, router
        self._wiring = Wiring(context.tx, router)
        self._ports = context.elevated().service(Port)

    def add(self, request: InterfaceRequest) -> Port:
        if request.subnet_id and request.port_id:
            raise InvalidInput("router", "cannot specify both subnet_id and port_id")
        if request.port_id:
            return self._add_port(request.port_id)
        return self._add_subnet(request.subnet_id or "")

    def remove(self, request: InterfaceRequest) -> Port:
        """Returns the port as it was. If only a subnet is named, the port stays for its others."""
        port = self._find(request)
        kept = tuple(fixed for fixed in port.fixed_ips if fixed.subnet_id != request.subnet_id)
        if kept and not request.port_id:
            self._ports.save(port, replace(port, fixed_ips=kept))
        else:
            # A port that still belongs to a router cannot be deleted.
            self._ports.remove(self._ports.save(port, replace(port, device_id="")))
        return port

    def _add_port(self, port_id: str) -> Port:
        port = self._context.service(Port).get_to_change(port_id)
        if port.device_id or (port.trusted and not is_interface(port)):
            message = f"Port {port.id} is in use: it belongs to {port.device_owner!r} {port.device_id!r}."
            raise Conflict("PortInUse", message)
        for fixed in port.fixed_ips:
            [subnet] = self._context.tx.find(Subnet, id=fixed.subnet_id)
            _check_takes_advertisements(subnet)
            # Outside the pools lie the addresses that the subnet's project keeps, such as its gateway.
            number = number_of(fixed.ip_address)
            pooled = any(start <= number <= end for start, end in map(span_of, subnet.allocation_pools))
            if not (pooled or self._context.caller.may(FOR_PROJECT, subnet.project_id)):
                cause = f"{fixed.ip_address} is outside the allocation pools of another project's subnet"
                raise InvalidInput("port_id", cause)
        # A router forwards for others, and is on every node.
        unfiltered = {"port_security_enabled": False, "security_groups": (), "allowed_address_pairs": ()}
        owner = {"device_id": self._router.id, "device_owner": ROUTER_INTERFACE_PREFIX, "host_id": ""}
        return self._ports.change(port, **owner, **unfiltered)

    def _add_subnet(self, subnet_id: str) -> Port:
        subnets = self._context.service(Subnet)
        subnet = subnets.get(subnet_id)
        grant = {"action": AS_SHARED, "target_tenant": self._context.caller.project_id}
        # Sharing with all does not give the subnet's gateway address away. Naming a project does.
        if not (
            self._context.caller.may(FOR_PROJECT, *subnets.owners(subnet))
            or self._context.tx.find(RbacPolicy, object_id=subnet.network_id, **grant)
        ):
            raise InvalidInput(
                "subnet_id", f"subnet {subnet.id} is another project's; add a port on it instead"
            )
        if not subnet.gateway_ip:
            raise InvalidInput(
                "subnet_id", f"subnet {subnet.id} must have a gateway IP, for the router to take"
            )
        _check_takes_advertisements(subnet)
        self._wiring.check_room_for([subnet])
        address = FixedIpRequest(subnet.id, subnet.gateway_ip)
        if subnet.ip_version == 6 and (port := self._wiring.ipv6_interface(subnet.network_id)):
            return self._ports.change(port, fixed_ips=(*port.fixed_ips, address))
        return self._ports.add(
            network_id=subnet.network_id,
            project_id=self._router.project_id,
            device_id=self._router.id,
            device_owner=ROUTER_INTERFACE_PREFIX,
            fixed_ips=(address,),
        )

    def _find(self, request: InterfaceRequest) -> Port:
        if not request.port_id:
            for port in self._wiring.interfaces:
                if request.subnet_id in subnet_ids(port):
                    return port
            message = f"Router {self._router.id} has no interface on subnet {request.subnet_id}."
            raise NotFound("RouterInterfaceNotFoundForSubnet", message)
        for port in self._wiring.interfaces:
            if port.id == request.port_id:
                if request.subnet_id and request.subnet_id not in subnet_ids(port):
                    message = f"Port {port.id} has no address on subnet {request.subnet_id}."
                    raise BadRequest("SubnetMismatchForPort", message)
                return port
        message = f"Router {self._router.id} does not have an interface with id {request.port_id}."
        raise NotFound("RouterInterfaceNotFound", message)


def _check_takes_advertisements(subnet: Subnet) -> None:
    if subnet.ipv6_address_mode and not subnet.ipv6_ra_mode:
        cause = f"subnet {subnet.id} has no ipv6_ra_mode, so it expects advertisements from an outside router"
        raise InvalidInput("router", cause)
