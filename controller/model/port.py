"""A place on a network for one interface, with its MAC and addresses."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from netaddr import IPSet
from pydantic import Field, model_validator

from controller.model.declaration import ADMIN, NOBODY, USER, Rows, attribute, declare
from controller.model.dhcp import UNLIKE_ADDRESS, DnsAssignment, DnsDomain, DnsName, ExtraDhcpOption
from controller.model.resource import DOWN, Resource
from controller.model.values import (
    ANY_CASE,
    AS_SET,
    DISTINCT,
    NULL_IS_BLANK,
    NULL_IS_EMPTY,
    AddressOrCidr,
    Id,
    IpAddress,
    Mac,
    Text,
    closed,
    null_is,
    refused_as,
)

# Ports whose device_owner starts with this belong to the cloud itself, and only admins make them.
TRUSTED_OWNER_PREFIX = "network:"
DHCP_OWNER = "network:dhcp"
# The device_id of an interface or a gateway is its router's id. That of a floating port is its floating IP's.
ROUTER_INTERFACE_PREFIX = "network:router_interface"
GATEWAY_OWNER = "network:router_gateway"
FLOATING_OWNER = "network:floatingip"
# Behind a port of one of these, a shim runs a project's own service. The device_id is that service's id.
TENANT_SERVICE_OWNERS: set[str] = set()
# A disabled port of one of these only reserves an address, which other ports answer for.
RESERVING_OWNERS: set[str] = set()
# The device_id of such a port is its instance's id in Nova.
COMPUTE_OWNER_PREFIX = "compute:"
MULTICAST = IPSet(["224.0.0.0/4", "ff00::/8"])

VnicType = Annotated[Literal["normal"], ANY_CASE]
Profile = Annotated[dict[str, Any], null_is({})]


def tenant_service_owner(owner: str) -> str:
    TENANT_SERVICE_OWNERS.add(owner)
    return owner


def dhcp_device(network_id: str) -> str:
    """The device_id of the ports of a network's DHCP servers."""
    return f"dhcp-{network_id}"


@dataclass(frozen=True, slots=True)
class FixedIp:
    subnet_id: Id
    ip_address: IpAddress


@closed
@dataclass(frozen=True, slots=True)
class FixedIpRequest:
    subnet_id: Id | None = None
    ip_address: IpAddress | None = None

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.subnet_id or self.ip_address):
            raise ValueError("IP allocation requires subnet_id or ip_address")
        return self


@closed
@dataclass(frozen=True, slots=True)
class AddressPair:
    """A further source that a port may use. A request that leaves the MAC out means the port's own."""

    ip_address: AddressOrCidr
    mac_address: Mac = ""

    @property
    def has_multicast(self) -> bool:
        """A prefix of length 0 is how one says "any address", and does not count."""
        return not self.ip_address.endswith("/0") and bool(IPSet([self.ip_address]) & MULTICAST)


AddressPairs = Annotated[
    tuple[AddressPair, ...],
    Field(max_length=10),
    refused_as("AllowedAddressPairExhausted", "too_long"),
    refused_as("AllowedAddressPairsMissingIP", "missing"),
    NULL_IS_EMPTY,
]


@dataclass(frozen=True, slots=True)
class InactiveBinding:
    """A host that the port is moving to, or has left."""

    host: str
    profile: dict[str, Any] = field(hash=False)
    left: bool = False


@declare("port", unique=(("network_id", "mac_address"),), indexes=(("network_id", "id"),))
class Port(Resource):
    part_of = ("device_id",)
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    network_id: Id = attribute(create=USER, required=True, references="networks")
    # A request with null gets a new one.
    mac_address: Mac = attribute(create=USER, update=ADMIN, indexed=True, accepts=Mac | None)
    admin_state_up: bool = attribute(True, create=USER, update=USER)
    status: str = attribute(DOWN)
    device_id: Text = attribute("", create=USER, update=USER, indexed=True)
    device_owner: Text = attribute("", create=USER, update=USER)
    fixed_ips: tuple[FixedIp, ...] = attribute(
        (),
        create=USER,
        update=USER,
        accepts=Annotated[tuple[FixedIpRequest, ...], Field(max_length=100), NULL_IS_EMPTY],
        rows=Rows(unique=("subnet_id", "ip_address"), references={"subnet_id": "subnets"}),
    )
    # "none" if it was created with an empty list of addresses, which Nova then accepts.
    ip_allocation: str = attribute("immediate")
    port_security_enabled: bool = attribute(True, create=USER, update=USER)
    security_groups: Annotated[tuple[Id, ...], Field(max_length=100), DISTINCT, AS_SET, NULL_IS_EMPTY] = (
        attribute((), create=USER, update=USER, rows=Rows(references={"value": "security_groups"}))
    )
    allowed_address_pairs: AddressPairs = attribute((), create=USER, update=USER)
    dns_name: DnsName = attribute("", create=USER, update=USER)
    # A further domain for that name, beside the network's.
    dns_domain: Annotated[DnsDomain, UNLIKE_ADDRESS] = attribute("", create=USER, update=USER)
    extra_dhcp_opts: Annotated[tuple[ExtraDhcpOption, ...], Field(max_length=100), NULL_IS_EMPTY] = attribute(
        (), create=USER, update=USER
    )
    # A node's name in any letter case, or "" while the port is unbound.
    host_id: Annotated[Text, NULL_IS_BLANK] = attribute(
        "", api_name="binding:host_id", create=ADMIN, update=ADMIN, read=ADMIN, indexed=True
    )
    vnic_type: VnicType = attribute("normal", api_name="binding:vnic_type", create=USER, update=USER)
    profile: Profile = attribute({}, api_name="binding:profile", create=ADMIN, update=ADMIN, read=ADMIN)
    inactive_bindings: tuple[InactiveBinding, ...] = attribute((), read=NOBODY)
    # When it got its host, in seconds since the epoch. A node that dies later keeps its bindings.
    bound_at: float = attribute(0.0, read=NOBODY)

    class Unstored:
        dns_assignment: tuple[DnsAssignment, ...] = attribute()
        vif_type: str = attribute(api_name="binding:vif_type", read=ADMIN)
        vif_details: dict[str, Any] = attribute(api_name="binding:vif_details", read=ADMIN)

    @property
    def trusted(self) -> bool:
        return self.device_owner.startswith(TRUSTED_OWNER_PREFIX)

    @property
    def ipv4_addresses(self) -> set[str]:
        return {fixed.ip_address for fixed in self.fixed_ips if "." in fixed.ip_address}

    @property
    def serves_dhcp(self) -> bool:
        return self.device_owner == DHCP_OWNER and self.device_id == dhcp_device(self.network_id)

    @property
    def destinations(self) -> frozenset[str]:
        """The names, in lower case, of the nodes that its guest is migrating to."""
        named = self.profile.get("migrating_to")
        if not (self.host_id and (named or self.inactive_bindings)):
            return frozenset()
        hosts = [named, *(binding.host for binding in self.inactive_bindings if not binding.left)]
        return frozenset(host.lower() for host in hosts if isinstance(host, str)) - {self.host_id.lower()}

    @property
    def filtered(self) -> bool:
        """Whether port security and security groups apply. What a shim runs is open until it has a group."""
        in_shim = self.device_owner == DHCP_OWNER or self.device_owner in TENANT_SERVICE_OWNERS
        return self.port_security_enabled and (not in_shim or bool(self.security_groups))

    @property
    def may_change_mac(self) -> bool:
        """Whether an instance is behind it, and free to use any MAC."""
        return not (self.port_security_enabled or self.trusted or self.device_owner in TENANT_SERVICE_OWNERS)

    @property
    def paired_macs(self) -> set[str]:
        """Those that it may use besides its own."""
        return {pair.mac_address for pair in self.allowed_address_pairs} - {self.mac_address}

    @property
    def refuses_nat(self) -> bool:
        return not self.admin_state_up and self.device_owner not in RESERVING_OWNERS

    @property
    def autoconfigures(self) -> bool:
        """Whether the port makes its own address on a SLAAC subnet. A router's interface is given one."""
        return not self.device_owner.startswith((ROUTER_INTERFACE_PREFIX, FLOATING_OWNER))


def is_interface(port: Port) -> bool:
    return port.device_owner.startswith(ROUTER_INTERFACE_PREFIX)
