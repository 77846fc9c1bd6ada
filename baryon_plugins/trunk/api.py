"""Neutron's `trunk` and `trunk-details`."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from baryon_plugins.trunk.model import (
    SUBPORT_OWNER,
    Subport,
    SubportDetails,
    Subports,
    Trunk,
    TrunkDetails,
    TrunkPort,
    parent_is,
)
from baryon_plugins.trunk.subports import check_destination, check_form, free_ports, is_the_clouds, vlans_for
from controller.model.declaration import KINDS, USER
from controller.model.errors import Conflict, NotFound
from controller.model.port import Port
from controller.model.resource import ACTIVE, DOWN, Resource
from controller.services.policy import OWNERS, Permission
from controller.services.service import Addon, Event, Service, action, on
from controller.services.validation import Values
from controller.services.views import render
from controller.store.transaction import Transaction

# Neutron answers a change of subports with the trunk's fields, and no key around them.
_FIELDS = {name: each.annotation for name, each in KINDS[Trunk].by_api_name.items() if each.read is USER}
_FIELDS["tenant_id"] = str


@dataclass(frozen=True)
class SubportList:
    sub_ports: Subports


def _subports_of(tx: Transaction, trunk_ids: Collection[str | None]) -> dict[str | None, list[TrunkPort]]:
    found = defaultdict(list)
    for each in sorted(tx.among(TrunkPort, "trunk_id", trunk_ids), key=lambda each: each.vlan):
        if each.vlan:
            found[each.trunk_id].append(each)
    return found


class TrunkService(Service[Trunk]):
    model = Trunk
    paths = ("/v2.0/trunks",)
    extensions = (("trunk", "Trunk Extension"), ("trunk-details", "Trunk port details"))

    def store_new(self, requests: Sequence[Values]) -> list[Trunk]:
        made = []
        for values in requests:
            check_form(subports := values.pop("sub_ports", ()), to_add=True)
            free_ports(self.context, [values["port_id"]])
            [trunk] = self.tx.insert([Trunk(**values, status_reason=parent_is(DOWN))])
            self.tx.replace({(TrunkPort, trunk.port_id): TrunkPort(id=trunk.port_id, trunk_id=trunk.id)})
            self.join(trunk, subports)
            self.tx.update([self._parent(trunk)])  # its `trunk_details` are new
            made.append(trunk)
        return made

    def check_unused(self, resource: Trunk) -> None:
        _check_enabled(resource)

    def release(self, resource: Trunk) -> None:
        self.leave([each.id for each in _subports_of(self.tx, [resource.id])[resource.id]])
        self.tx.delete(TrunkPort, [resource.port_id])
        self.tx.update([self._parent(resource)])

    def derive(self, resources: Sequence[Trunk]) -> Sequence[Values]:
        subports = _subports_of(self.tx, [each.id for each in resources])
        return [
            {"sub_ports": tuple(Subport(each.id, "vlan", each.vlan) for each in subports[trunk.id])}
            for trunk in resources
        ]

    @action("GET", gives={"sub_ports": Subports}, needs=Permission("get_subports", OWNERS))
    def get_subports(self, trunk: Trunk, body: object) -> Values:
        return self.derive([trunk])[0]

    @action(gives=_FIELDS)
    def add_subports(self, trunk: Trunk, body: SubportList) -> Values:
        _check_enabled(trunk)
        check_form(body.sub_ports, to_add=True)
        self.join(trunk, body.sub_ports)
        return self._changed(trunk)

    @action(gives=_FIELDS)
    def remove_subports(self, trunk: Trunk, body: SubportList) -> Values:
        _check_enabled(trunk)
        check_form(body.sub_ports, to_add=False)
        ids = [each.port_id for each in body.sub_ports]
        held = {
            each.id for each in self.tx.among(TrunkPort, "id", ids) if each.trunk_id == trunk.id and each.vlan
        }
        for id_ in (each for each in ids if each not in held):
            raise NotFound("SubPortNotFound", f"SubPort {id_} on trunk {trunk.id} could not be found.")
        self.leave(ids)
        return self._changed(trunk)

    def join(self, trunk: Trunk, subports: Sequence[Subport]) -> None:
        parent = self._parent(trunk)
        added = vlans_for(self.context, trunk, parent, subports)
        self.tx.replace(
            {
                (TrunkPort, port.id): TrunkPort(id=port.id, trunk_id=trunk.id, vlan=vlan)
                for port, vlan in added
            }
        )
        owner = {"device_owner": SUBPORT_OWNER, "device_id": trunk.id}
        self._bind([port for port, _ in added], parent, **owner)

    def leave(self, port_ids: Sequence[str]) -> None:
        self.tx.delete(TrunkPort, port_ids)
        marked = [port for port in self.tx.among(Port, "id", port_ids) if port.device_owner == SUBPORT_OWNER]
        self._bind(marked, None, device_owner="", device_id="")

    @on(Event.UPDATED, Port)
    def follow_parent(self, old: Port, new: Port) -> None:
        moves = new.host_id != old.host_id or new.destinations - old.destinations
        is_taken = is_the_clouds(new) and not is_the_clouds(old)
        if not (moves or is_taken) or not (member := self.tx.get(TrunkPort, new.id)):
            return
        if is_taken:
            raise _in_use(member)
        if not member.vlan:
            ids = [each.id for each in _subports_of(self.tx, [member.trunk_id])[member.trunk_id]]
            subports = self.tx.among(Port, "id", ids)
            for host in new.destinations - old.destinations:
                check_destination(self.context, new, subports, host)
            self._bind(subports, new)
        elif (
            new.host_id
            != self._parent(self.context.elevated().service(Trunk).get(member.trunk_id or "")).host_id
        ):
            raise _in_use(member)

    @on(Event.DELETING, Port)
    def hold_port(self, port: Port) -> None:
        if member := self.tx.get(TrunkPort, port.id):
            raise _in_use(member)

    def _parent(self, trunk: Trunk) -> Port:
        return self.context.elevated().service(Port).get(trunk.port_id)

    def _bind(self, ports: Sequence[Port], parent: Port | None, **owner: Any) -> None:
        """A subport shows its parent's host. Where it lives follows from the parent alone."""
        host, since = (parent.host_id, parent.bound_at) if parent else ("", 0.0)
        changes = ((port, replace(port, host_id=host, bound_at=since, **owner)) for port in ports)
        self.context.service(Port).save_all([(old, new) for old, new in changes if new != old])

    def _changed(self, trunk: Trunk) -> Values:
        """As in Neutron, it is DOWN until its node has the change."""
        if trunk.status == ACTIVE:
            trunk = replace(trunk, status=DOWN, status_reason="its node has yet to confirm its subports")
        self.tx.update([self._parent(trunk)])
        return render(self, self.tx.update([trunk]))[0]


class TrunkPorts(Addon[TrunkPort]):
    model = TrunkPort

    def read(self, resources: Sequence[Resource]) -> list[Values]:
        """Only a parent has `trunk_details`."""
        members = self.tx.among(TrunkPort, "id", [each.id for each in resources])
        trunk_ids = {each.id: each.trunk_id or "" for each in members if not each.vlan}
        if not trunk_ids:
            return [{}] * len(resources)
        subports = _subports_of(self.tx, list(trunk_ids.values()))
        ports = self.tx.among(Port, "id", [each.id for some in subports.values() for each in some])
        macs = {port.id: port.mac_address for port in ports}

        def details(trunk_id: str) -> TrunkDetails:
            listed = (
                SubportDetails(each.id, "vlan", each.vlan, macs[each.id]) for each in subports[trunk_id]
            )
            return TrunkDetails(trunk_id, tuple(listed))

        return [
            {"trunk_details": details(trunk_ids[each.id])} if each.id in trunk_ids else {}
            for each in resources
        ]


def _check_enabled(trunk: Trunk) -> None:
    if not trunk.admin_state_up:
        raise Conflict("TrunkDisabled", f"Trunk {trunk.id} is disabled. Enable it first.")


def _in_use(member: TrunkPort) -> Conflict:
    name, role = (
        ("PortInUseAsSubPort", "a subport") if member.vlan else ("PortInUseAsTrunkParent", "the parent")
    )
    return Conflict(name, f"Port {member.id} is {role} of trunk {member.trunk_id}.")
