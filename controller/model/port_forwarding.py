"""TCP or UDP ports of a floating IP, led to ports of a fixed address."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from controller.model.declaration import USER, attribute, declare
from controller.model.resource import Resource
from controller.model.values import ANY_CASE, Id, Integer, IpAddress

TransportPort = Annotated[Integer, Field(ge=1, le=65535)]


def _port_range(value: object) -> str:
    shape = re.fullmatch(r"\s*([0-9]{1,5})\s*(?::\s*([0-9]{1,5})\s*)?", str(value))
    first, last = (int(shape[1]), int(shape[2] or shape[1])) if shape else (0, 0)
    if not 1 <= first <= last <= 65535:
        raise ValueError(f"{value!r} is no range of ports from 1 to 65535, such as 8000:8010")
    return f"{first}:{last}"


PortRange = Annotated[str, BeforeValidator(_port_range)]


def ports_in(port_range: str) -> range:
    first, last = map(int, port_range.split(":"))
    return range(first, last + 1)


def is_shifted(external: range, internal: range) -> bool:
    """Whether each external port leads to an internal one of its own, with another number."""
    return len(internal) > 1 and internal != external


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
    # Each is its range's only port, or None. A request gives the port or the range.
    external_port: TransportPort | None = attribute(None, create=USER, update=USER)
    internal_port: TransportPort | None = attribute(None, create=USER, update=USER)
    external_port_range: PortRange = attribute(create=USER, update=USER, accepts=PortRange | None)
    internal_port_range: PortRange = attribute(create=USER, update=USER, accepts=PortRange | None)
    internal_ip_address: IpAddress = attribute(create=USER, update=USER, required=True)
    internal_port_id: Id = attribute(create=USER, update=USER, required=True, references="ports")

    @property
    def external_ports(self) -> range:
        return ports_in(self.external_port_range)

    @property
    def internal_ports(self) -> range:
        return ports_in(self.internal_port_range)
