"""Port forwardings, which share one floating IP among several fixed addresses."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property

import sqlalchemy as sa

from controller.apps.routing.api.wiring import inside_port, router_between
from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.port import Port
from controller.model.port_forwarding import PortForwarding, is_shifted, ports_in
from controller.model.resource import DOWN
from controller.services.policy import ACROSS_PROJECTS
from controller.services.service import Event, Service, on
from controller.services.validation import Values

# Each of these ports takes flows of its own, which no other range's do.
SHIFTED_PORTS_A_PROJECT = 4096


class PortForwardingService(Service[PortForwarding]):
    model = PortForwarding
    paths = ("/v2.0/floatingips/{floatingip_id}/port_forwardings",)
    extensions = (
        ("floating-ip-port-forwarding", "Floating IP Port Forwarding"),
        ("floating-ip-port-forwarding-description", "Floating IP Port Forwarding new attribute description"),
        ("floating-ip-port-forwarding-detail", "Floating IP Port Forwarding Detail"),
        ("floating-ip-port-forwarding-port-ranges", "Floating IP Port Forwarding support port ranges"),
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
        return self._routed(super().build(_with_ports(values, None) | {"project_id": floating_ip.project_id}))

    def revise(self, old: PortForwarding, values: Values) -> PortForwarding:
        new = super().revise(old, _with_ports(values, old))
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
        for *same, side in self.kind.unique:
            self._refuse_overlap(forwarding, same, side)
        self._check_shape(forwarding)
        self._route_through(floating_ip, router_id)
        return forwarding

    def _refuse_overlap(self, forwarding: PortForwarding, same: list[str], side: str) -> None:
        columns, ports = self.table.c, ports_in(getattr(forwarding, f"{side}_range"))
        others = sa.select(columns.id, columns[f"{side}_range"].label("ports")).where(
            columns.id != forwarding.id,
            *(columns[name] == getattr(forwarding, name) for name in same),
            columns[side].is_(None) | columns[side].between(ports[0], ports[-1]),
        )
        for other in self.tx.execute(others):
            id_, port_range = other.id, other.ports
            if (theirs := ports_in(port_range))[0] <= ports[-1] and ports[0] <= theirs[-1]:
                raise BadRequest(
                    "BadRequest",
                    f"A duplicate port forwarding, {id_}, has the same {', '.join(same)}, and the "
                    f"{side}_range {port_range}.",
                )

    def _check_shape(self, forwarding: PortForwarding) -> None:
        external, internal = forwarding.external_ports, forwarding.internal_ports
        if len(internal) not in (1, len(external)):
            raise InvalidInput(
                "internal_port_range", "it must be one port, or as many as external_port_range"
            )
        if not is_shifted(external, internal):
            return
        columns = self.table.c
        shifted = sa.select(columns.internal_port_range).where(
            columns.project_id == forwarding.project_id,
            columns.id != forwarding.id,
            columns.internal_port.is_(None),
            columns.internal_port_range != columns.external_port_range,
        )
        if (
            len(internal) + sum(len(ports_in(each)) for each in self.tx.scalars(shifted))
            > SHIFTED_PORTS_A_PROJECT
        ):
            raise InvalidInput(
                "internal_port_range",
                f"a project's ranges may lead at most {SHIFTED_PORTS_A_PROJECT} ports to other numbers; "
                "use the same range on both sides",
            )

    def _route_through(self, floating_ip: FloatingIp, router_id: str | None) -> None:
        if router_id != floating_ip.router_id:
            self._floating_ips.save(floating_ip, replace(floating_ip, router_id=router_id, status=DOWN))
        elif (FloatingIp, floating_ip.id) not in self.tx.changes:
            self.tx.update([floating_ip])  # it shows its port forwardings, so its revision changes


def _with_ports(values: Values, old: PortForwarding | None) -> Values:
    """Give each side both its port and its range. A client may send back the old one beside the new."""
    settled = dict(values)
    for single in ("external_port", "internal_port"):
        ranged, port = f"{single}_range", values.get(single)
        before = getattr(old, ranged, None)
        given = {values.get(ranged), port and f"{port}:{port}"} - {None, before}
        if len(given) > 1:
            raise InvalidInput(ranged, f"it disagrees with {single}; give only one of them")
        if not (port_range := given.pop() if given else before):
            raise InvalidInput(single, f"give it, or {ranged}")
        ports = ports_in(port_range)
        settled |= {ranged: port_range, single: ports[0] if len(ports) == 1 else None}
    return settled
