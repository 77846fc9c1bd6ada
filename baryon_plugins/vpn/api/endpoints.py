"""The rules of endpoint groups."""

from dataclasses import replace

import sqlalchemy as sa

from baryon_plugins.vpn.api.policies import OPERATIONS
from baryon_plugins.vpn.model import SUBNET, IPsecSiteConnection, VPNEndpointGroup
from controller.model.errors import BadRequest, Conflict, NotFound
from controller.model.subnet import Subnet
from controller.model.values import Cidr, Id
from controller.services.service import Event, Service, on
from controller.services.validation import Values, parse
from controller.store.tables import rows_of


class EndpointGroupService(Service[VPNEndpointGroup]):
    model = VPNEndpointGroup
    paths = ("/v2.0/vpn/endpoint-groups",)
    extensions = (("vpn-endpoint-groups", "VPN Endpoint Groups"),)
    operations = OPERATIONS

    def build(self, values: Values) -> VPNEndpointGroup:
        group = VPNEndpointGroup(**values)
        form = Id if group.type == SUBNET else Cidr
        endpoints = tuple(parse(form, each.strip(), "endpoints") for each in group.endpoints)
        if not endpoints:
            raise BadRequest("MissingEndpointForEndpointGroup", "An endpoint group needs an endpoint.")
        if len(set(endpoints)) < len(endpoints):
            raise BadRequest("InvalidEndpointInEndpointGroup", "An endpoint is in the list twice.")
        for subnet_id in endpoints if group.type == SUBNET else ():
            try:
                self.context.service(Subnet).get(subnet_id)
            except NotFound as absent:
                raise BadRequest("NonExistingSubnetInEndpointGroup", absent.message) from None
        return replace(group, endpoints=endpoints)

    def release(self, resource: VPNEndpointGroup) -> None:
        for side in ("local_ep_group_id", "peer_ep_group_id"):
            for user in self.tx.find(IPsecSiteConnection, **{side: resource.id}):
                message = f"Endpoint group {resource.id} is in use by connection {user.id}."
                raise BadRequest("EndpointGroupInUse", message)

    @on(Event.DELETING, Subnet)
    def hold_subnet(self, subnet: Subnet) -> None:
        rows = rows_of(VPNEndpointGroup, "endpoints").c
        for group_id in self.tx.scalars(sa.select(rows.owner_id).where(rows.value == subnet.id)):
            message = f"Subnet {subnet.id} is used by endpoint group {group_id}. Delete that first."
            raise Conflict("SubnetInUseByEndpointGroup", message)
