"""An address on an external network that stands for a fixed one."""

from typing import Annotated, Any

from controller.model.declaration import ADMIN, NOBODY, USER, Holds, attribute, declare
from controller.model.resource import DOWN, Resource
from controller.model.values import Id, IpAddress


@declare(
    "floatingip",
    spoken="floating IP",
    unique=(("floating_port_id",), ("port_id", "fixed_ip_address", "floating_network_id")),
)
class FloatingIp(Resource):
    floating_network_id: Id = attribute(create=USER, required=True, references="networks")
    floating_ip_address: IpAddress = attribute(None, create=ADMIN, accepts=IpAddress | None, indexed=True)
    # Its own port on the external network, which holds the address.
    floating_port_id: Id = attribute(read=NOBODY, references="ports")
    # Set while it points at a port, or has port forwardings. Baryon chooses it unless the client does.
    router_id: Id | None = attribute(None, create=USER, update=USER, references="routers")
    port_id: Id | None = attribute(None, create=USER, update=USER, references="ports")
    fixed_ip_address: IpAddress | None = attribute(None, create=USER, update=USER)
    status: str = attribute(DOWN)

    class Unstored:
        subnet_id: Id | None = attribute(None, create=USER, read=NOBODY)
        port_details: Annotated[dict[str, Any] | None, Holds("port")] = attribute()
        port_forwardings: Annotated[tuple[dict[str, Any], ...], Holds("port_forwarding")] = attribute()
