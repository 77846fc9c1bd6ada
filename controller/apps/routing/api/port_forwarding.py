"""Port forwardings, which share one floating IP among several fixed addresses."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

from controller.apps.routing.api.wiring import inside_port, router_between
from controller.model.errors import BadRequest, Conflict, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.port import Port
from controller.model.port_forwarding import PortForwarding
from controller.model.resource import DOWN
from controller.services.policy import ACROSS_PROJECTS
from controller.services.service import Event, Service, on
from controller.services.validation import Values


class PortForwardingService(Service[PortForwarding]):
    model = PortForwarding
    paths = ("/v2.0/floatingips/{floatingip_id}/port_forwardings",)
    extensions = (
        ("floating-ip-port-forwarding", "Floating IP Port Forwarding"),
        ("floating-ip-port-forwarding-description", "Floating IP Port Forwarding new attribute description"),
        ("floating-ip-port-forwarding-detail", "Floating IP Port Forwarding Detail"),
        ("expose-port-forwarding-in-fip", "Expose Port Forwarding in FloatingIP"),
    )
    operations = frozenset({"list", "show", "create", "update", "delete"})
    rule_noun = "floatingip_port_forwarding"
    unlisted = frozenset({"floatingip_id"})

    def demand(self, requests: Sequence[Values]) -> Counter[tuple[str, str]]:
        """They are their floating IP's project's, which for an admin is not known yet."""
        return Counter() if self.caller.may(ACROSS_PROJECTS) else super().demand(requests)

    def build(self, values: Values) -> PortForwarding:
        floating_ip = self._floating_ips.get(values["floatingip_id"])
        if floating_ip.port_id:
            message = (
                f"Floating IP {floating_ip.floating_ip_address} points at a port. Disassociate it first."
            )
            raise Conflict("FloatingIPPortAlreadyAssociated", message)
        return self._routed(super().build(values | {"project_id": floating_ip.project_id}))

    def revise(self, old: PortForwarding, values: Values) -> PortForwarding:
        new = super().revise(old, values)
        if new.internal_port_id != old.internal_port_id and "internal_ip_address" not in values:
            fixed_ips = self.context.service(Port).get(new.internal_port_id).fixed_ips
            ipv4 = (fixed.ip_address for fixed in fixed_ips if ":" not in fixed.ip_address)
            new = replace(new, internal_ip_address=next(ipv4, new.internal_ip_address))
        return new if new == old else self._routed(new)

    def remove_all(self, forwardings: Sequence[PortForwarding]) -> None:
        super().remove_all(forwardings)
        for last in {each.floatingip_id: each for each in forwardings}.values():
            floating_ip = self._floating_ips.get(last.floatingip_id)
            self._route_through(floating_ip, floating_ip.router_id if self._siblings(last) else None)

    @on(Event.DELETING, FloatingIp)
    def hold_floating_ip(self, floating_ip: FloatingIp) -> None:
        if self.tx.find(PortForwarding, floatingip_id=floating_ip.id):
            message = (
                f"Floating IP {floating_ip.floating_ip_address} has port forwardings. Delete them first."
            )
            raise Conflict("FipInUseByPortForwarding", message)

    @on(Event.DELETING, Port)
    def go_with_port(self, port: Port) -> None:
        self.remove_all(self.tx.find(PortForwarding, internal_port_id=port.id))

    @on(Event.UPDATED, Port)
    def go_with_address(self, old: Port, new: Port) -> None:
        for address in old.ipv4_addresses - new.ipv4_addresses:
            self.remove_all(
                self.tx.find(PortForwarding, internal_port_id=new.id, internal_ip_address=address)
            )

    @property
    def _floating_ips(self) -> Service[FloatingIp]:
        return self.context.service(FloatingIp)

    @cached_property
    def _router_between(self) -> Callable[[str, str, str], str]:
        """A bulk request's forwardings mostly lead to the same few addresses."""
        ports = self.context.elevated().service(Port)
        return cache(
            lambda id_, address, network_id: router_between(self.tx, ports.get(id_), address, network_id)
        )

    def _siblings(self, forwarding: PortForwarding) -> list[PortForwarding]:
        """One is enough to show that the floating IP has others."""
        columns = self.table.c
        return self.find(
            columns.floatingip_id == forwarding.floatingip_id, columns.id != forwarding.id, limit=1
        )

    def _routed(self, forwarding: PortForwarding) -> PortForwarding:
        """Check the forwarding, and give its floating IP the router that it needs."""
        floating_ip = self._floating_ips.get(forwarding.floatingip_id)
        address = forwarding.internal_ip_address
        port = inside_port(self.context.service(Port), forwarding.internal_port_id, floating_ip)
        try:
            router_id = self._router_between(port.id, address, floating_ip.floating_network_id)
        except NotFound as unreachable:
            raise BadRequest("BadRequest", unreachable.message) from None
        if router_id != floating_ip.router_id and self._siblings(forwarding):
            raise BadRequest(
                "BadRequest",
                f"{address} is behind router {router_id}, but the other port forwardings of "
                f"{floating_ip.floating_ip_address} use router {floating_ip.router_id}.",
            )
        for other in self.tx.find(FloatingIp, port_id=port.id, fixed_ip_address=address):
            message = f"{address} has the floating IP {other.floating_ip_address}. Disassociate that first."
            raise Conflict("PortHasBindingFloatingIP", message)
        for fields in self.kind.unique:
            for twin in self.tx.twins(forwarding, *fields):
                message = f"A duplicate port forwarding, {twin.id}, has the same {', '.join(fields)}."
                raise BadRequest("BadRequest", message)
        self._route_through(floating_ip, router_id)
        return forwarding

    def _route_through(self, floating_ip: FloatingIp, router_id: str | None) -> None:
        if router_id != floating_ip.router_id:
            self._floating_ips.save(floating_ip, replace(floating_ip, router_id=router_id, status=DOWN))
        elif (FloatingIp, floating_ip.id) not in self.tx.changes:
            self.tx.update([floating_ip])  # it shows its port forwardings, so its revision changes
