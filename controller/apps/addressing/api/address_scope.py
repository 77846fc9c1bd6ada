"""Address scopes, and the rules for the subnet pools in them."""

from collections.abc import Iterable

import sqlalchemy as sa

from controller.ipam.layout import any_overlap
from controller.model.address_scope import AddressScope
from controller.model.errors import BadRequest, Conflict
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool
from controller.services.service import Event, on
from controller.services.sharing import SharingService
from controller.services.validation import Values
from controller.store.tables import table_of


class AddressScopeService(SharingService[AddressScope]):
    model = AddressScope
    paths = ("/v2.0/address-scopes",)
    extensions = (("address-scope", "Address scope"),)

    def revise(self, old: AddressScope, values: Values) -> AddressScope:
        if old.shared and values.get("shared") is False:
            raise BadRequest(
                "AddressScopeUpdateError", f"Address scope {old.id} is shared, and must stay so."
            )
        return super().revise(old, values)

    def release(self, resource: AddressScope) -> None:
        for pool in self.tx.find(SubnetPool, address_scope_id=resource.id):
            message = f"Unable to delete address scope {resource.id}: subnet pool {pool.id} is in it."
            raise Conflict("AddressScopeInUse", message)

    @on(Event.CREATED, SubnetPool)
    def check_pool(self, pool: SubnetPool) -> None:
        if not pool.address_scope_id:
            return
        scope = self.get(pool.address_scope_id)
        if scope.ip_version != pool.ip_version:
            message = f"An IPv{pool.ip_version} pool cannot join the IPv{scope.ip_version} scope {scope.id}."
            raise BadRequest("IllegalSubnetPoolIpVersionAssociationToAddressScope", message)
        for other in self.tx.twins(pool, "address_scope_id"):
            if any_overlap(other.prefixes, pool.prefixes):
                message = (
                    f"The prefixes overlap with those of subnet pool {other.id}, in the same address scope."
                )
                raise Conflict("AddressScopePrefixConflict", message)

    @on(Event.UPDATED, SubnetPool)
    def check_changed_pool(self, old: SubnetPool, new: SubnetPool) -> None:
        self.check_pool(new)
        if old.address_scope_id != new.address_scope_id:
            networks = {subnet.network_id for subnet in self.tx.find(Subnet, subnetpool_id=new.id)}
            self._check_one_scope(networks, new.ip_version)

    @on(Event.CREATED, Subnet)
    def check_subnet(self, subnet: Subnet) -> None:
        self._check_one_scope([subnet.network_id], subnet.ip_version)

    def _check_one_scope(self, network_ids: Iterable[str], version: int) -> None:
        for network_id in network_ids:
            subnets = table_of(Subnet).c
            here = subnets.network_id == network_id, subnets.ip_version == version
            with self.tx.unchecked():
                pool_ids = set(self.tx.scalars(sa.select(subnets.subnetpool_id).where(*here)))
            if len(pool_ids) > 1:
                scopes = {pool.address_scope_id for pool in self.tx.among(SubnetPool, "id", pool_ids)}
                if None in pool_ids or None in scopes or len(scopes) > 1:
                    raise BadRequest(
                        f"Network{'AddressScope' if len(scopes) > 1 else 'SubnetPool'}AffinityError",
                        f"The IPv{version} subnets of network {network_id} must all come from the same "
                        "subnet pool, or from pools of one address scope.",
                    )
