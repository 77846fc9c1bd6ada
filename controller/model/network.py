"""A broadcast domain, and the segment that carries it between nodes."""

from typing import Annotated, Literal

from controller.model.declaration import ADMIN, NOBODY, USER, attribute, declare
from controller.model.dhcp import UNLIKE_ADDRESS, DnsDomain
from controller.model.resource import ACTIVE, Resource
from controller.model.values import ANY_CASE, BLANK_IS_NULL, Integer, Text, Word, ZoneHints, null_is

TUNNEL_TYPES = ("vxlan", "gre", "geneve")
PROVIDER_TYPES = ("flat", "vlan")
NetworkType = Annotated[Literal["local", "flat", "vlan", "vxlan", "gre", "geneve"], ANY_CASE]

# The types that have segment ids. Each starts at 1.
HIGHEST_SEGMENT_ID = {"vlan": 4094, "vxlan": 2**24 - 1, "gre": 2**32 - 1, "geneve": 2**24 - 1}
# The outer IPv4 header, the tunnel's own headers and the inner Ethernet header.
ENCAPSULATION_BYTES = {"vxlan": 50, "gre": 42, "geneve": 50}
SMALLEST_MTU = {4: 68, 6: 1280}


@declare(
    "network",
    unique=(("segment_key",),),
    indexes=(("network_type", "physical_network", "segmentation_id"),),
)
class Network(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    admin_state_up: bool = attribute(True, create=USER, update=USER)
    status: str = attribute(ACTIVE)
    shared: bool = attribute(False, create=ADMIN, update=ADMIN)
    external: bool = attribute(False, api_name="router:external", create=ADMIN, update=ADMIN)
    # Whether auto-allocated topologies are routed to it.
    is_default: bool = attribute(False, create=ADMIN, update=ADMIN)
    # What its new ports get.
    port_security_enabled: bool = attribute(True, create=USER, update=USER)
    dns_domain: Annotated[DnsDomain, UNLIKE_ADDRESS] = attribute("", create=USER, update=USER)
    # How many DHCP servers it has, once an admin has added or removed one.
    dhcp_servers: int | None = attribute(None, read=NOBODY)
    # Whether it carries its instances' VLAN tags.
    vlan_transparent: Annotated[bool, null_is(False)] = attribute(False, create=USER)
    mtu: Integer = attribute(create=USER, update=USER)
    network_type: str = attribute(
        api_name="provider:network_type", accepts=NetworkType, create=ADMIN, update=ADMIN, read=ADMIN
    )
    physical_network: Annotated[Word | None, BLANK_IS_NULL] = attribute(
        None, api_name="provider:physical_network", create=ADMIN, update=ADMIN, read=ADMIN
    )
    segmentation_id: Integer | None = attribute(
        None, api_name="provider:segmentation_id", create=ADMIN, update=ADMIN, read=ADMIN
    )
    # The three fields above as one value, because a unique constraint does not compare NULLs.
    segment_key: str | None = attribute(None, read=NOBODY)
    # The nodes that an admin chose as its DHCP servers before it had a subnet to serve.
    dhcp_promised: tuple[str, ...] = attribute((), read=NOBODY)
    availability_zone_hints: ZoneHints = attribute((), create=USER)

    class Unstored:
        availability_zones: tuple[str, ...] = attribute()
        subnets: tuple[str, ...] = attribute()
        ipv4_address_scope: str | None = attribute()
        ipv6_address_scope: str | None = attribute()

    def domain(self, default: str) -> str:
        """Where its guests' names are."""
        return (self.dns_domain or default).rstrip(".")
