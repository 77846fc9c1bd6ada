"""Named sets of addresses, which security group rules refer to."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from ipaddress import ip_network

from controller.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from controller.model.security_group import MAX_ADDRESSES, AddressGroup, Prefixes, SecurityGroupRule
from controller.services.policy import FOR_PROJECT, Permission
from controller.services.service import action
from controller.services.sharing import SharingService
from controller.services.validation import Values
from controller.services.views import ApiView, render


@dataclass(frozen=True)
class Addresses:
    addresses: Prefixes


class AddressGroupService(SharingService[AddressGroup]):
    model = AddressGroup
    paths = ("/v2.0/address-groups",)
    extensions = (("address-group", "Address group"),)

    def build(self, values: Values) -> AddressGroup:
        values["addresses"] = tuple(sorted(_cidrs(values.get("addresses", ()))))
        return AddressGroup(**values)

    def get_to_change(self, id_: str, purpose: Permission | None = None) -> AddressGroup:
        """Neutron answers 403 for any other shared resource."""
        if not self.caller.may(FOR_PROJECT, (group := self.get(id_)).project_id):
            message = (
                f"Your project has no address group {group.id}. One that is shared with it cannot change."
            )
            raise NotFound("AddressGroupNotFound", message)
        return super().get_to_change(id_, purpose)

    def release(self, resource: AddressGroup) -> None:
        for rule in self.tx.find(SecurityGroupRule, remote_address_group_id=resource.id):
            message = f"Address group {resource.id} is in use. Delete its rules, such as {rule.id}."
            raise Conflict("AddressGroupInUse", message)

    @action(gives={"address_group": AddressGroup})
    def add_addresses(self, group: AddressGroup, body: Addresses) -> ApiView:
        added = _cidrs(body.addresses)
        if held := added.intersection(group.addresses):
            raise BadRequest("AddressesAlreadyExist", f"Address group {group.id} already has {min(held)}.")
        if len(added) + len(group.addresses) > MAX_ADDRESSES:
            raise InvalidInput("addresses", f"a group holds at most {MAX_ADDRESSES}")
        return self._store(group, added.union(group.addresses))

    @action(gives={"address_group": AddressGroup})
    def remove_addresses(self, group: AddressGroup, body: Addresses) -> ApiView:
        removed = _cidrs(body.addresses)
        if missing := removed.difference(group.addresses):
            raise NotFound("AddressesNotFound", f"Address group {group.id} does not have {min(missing)}.")
        return self._store(group, set(group.addresses) - removed)

    def _store(self, group: AddressGroup, addresses: set[str]) -> ApiView:
        saved = self.save(group, replace(group, addresses=tuple(sorted(addresses))))
        return {self.kind.singular: render(self, [saved])[0]}


def _cidrs(prefixes: Iterable[str]) -> set[str]:
    return {str(ip_network(prefix, strict=False)) for prefix in prefixes}
