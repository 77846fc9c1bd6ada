"""The state of each subnet's delegation."""

from collections.abc import Sequence

from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.resource import timestamp
from controller.model.subnet import Subnet
from controller.services.service import Event, Service, on
from controller.services.validation import Values


class PrefixDelegationService(Service[PrefixDelegation]):
    model = PrefixDelegation
    paths = ("/v2.0/prefix-delegations",)
    operations = frozenset({"list", "show"})

    def derive(self, resources: Sequence[PrefixDelegation]) -> Sequence[Values]:
        held = {
            lease.id: {"prefix": lease.prefix, "expires_at": timestamp(lease.valid_until)}
            for lease in self.tx.among(PrefixLease, "id", [each.id for each in resources])
            if not lease.releasing
        }
        return [held.get(each.id, {"prefix": None, "expires_at": None}) for each in resources]

    @on(Event.CREATED, Subnet)
    def come_with_subnet(self, subnet: Subnet) -> None:
        if subnet.delegated:
            self.add(project_id=subnet.project_id, subnet_id=subnet.id)

    @on(Event.DELETING, Subnet)
    def go_with_subnet(self, subnet: Subnet) -> None:
        if subnet.delegated:
            self.remove_where(subnet_id=subnet.id)

    @on(Event.UPDATED, Network)
    def keep_network_internal(self, old: Network, new: Network) -> None:
        if new.external and not old.external:
            for subnet in self.tx.find(Subnet, network_id=new.id, delegated=True):
                message = f"Network {new.id} cannot be external: subnet {subnet.id} has a delegated prefix."
                raise Conflict("SubnetInUse", message)
