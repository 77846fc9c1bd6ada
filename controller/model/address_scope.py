"""Subnet pools whose addresses never overlap, and so can be routed to each other without NAT."""

from controller.model.declaration import ADMIN, USER, attribute, declare
from controller.model.resource import Resource
from controller.model.values import IpVersion, Text


@declare("address_scope")
class AddressScope(Resource):
    name: Text = attribute("", create=USER, update=USER)
    ip_version: IpVersion = attribute(create=USER, required=True)
    shared: bool = attribute(False, create=ADMIN, update=ADMIN)
