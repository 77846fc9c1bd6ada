"""One TCP or UDP port of a floating IP, led to a port of a fixed address."""

from typing import Annotated, Literal

from pydantic import Field

from controller.model.declaration import USER, attribute, declare
from controller.model.resource import Resource
from controller.model.values import ANY_CASE, Id, Integer, IpAddress

TransportPort = Annotated[Integer, Field(ge=1, le=65535)]


@declare(
    "port_forwarding",
    unique=(
        ("floatingip_id", "protocol", "external_port"),
        ("internal_port_id", "internal_ip_address", "protocol", "internal_port"),
    ),
)
class PortForwarding(Resource):
    floatingip_id: Id = attribute(references="floatingips")
    protocol: Annotated[Literal["tcp", "udp"], ANY_CASE] = attribute("tcp", create=USER, update=USER)
    external_port: TransportPort = attribute(create=USER, update=USER, required=True)
    internal_port: TransportPort = attribute(create=USER, update=USER, required=True)
    internal_ip_address: IpAddress = attribute(create=USER, update=USER, required=True)
    internal_port_id: Id = attribute(create=USER, update=USER, required=True, references="ports")
