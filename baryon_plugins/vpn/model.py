"""A service belongs to a router. Each of its connections joins some of that router's subnets to one peer."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from baryon_plugins.vpn.values import (
    BI_DIRECTIONAL,
    ONE_OR_MANY,
    Dpd,
    DpdRequest,
    Encryption,
    Group,
    Identity,
    Integrity,
    Lifetime,
    LifetimeRequest,
    PeerAddress,
)
from controller.model.declaration import NOBODY, USER, Rows, attribute, declare
from controller.model.port import tenant_service_owner
from controller.model.quota import give_quota
from controller.model.resource import Bare
from controller.model.values import (
    ANY_CASE,
    DISTINCT,
    NULL_IS_BLANK,
    NULL_IS_EMPTY,
    Cidr,
    Id,
    Text,
    not_boolean,
)

# Of the port that has a service's addresses on its router's external network.
OWNER = tenant_service_owner("network:vpn_service")
PENDING_CREATE = "PENDING_CREATE"
SUBNET, CIDR = "subnet", "cidr"
# In a connection, of a local subnet and a peer's CIDR. Each takes flows, and with IKEv1 its own keys.
MAX_PAIRS = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Named(Bare):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    description: Annotated[Text, NULL_IS_BLANK] = attribute("", create=USER, update=USER)


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy(Named):
    auth_algorithm: Integrity = attribute("sha1", create=USER, update=USER)
    encryption_algorithm: Encryption = attribute("aes-128", create=USER, update=USER)
    pfs: Group = attribute("group5", create=USER, update=USER)
    lifetime: Lifetime = attribute(Lifetime(), create=USER, update=USER, accepts=LifetimeRequest | None)


@declare("ikepolicy", "ikepolicies", spoken="IKE policy")
class IKEPolicy(Policy):
    ike_version: Annotated[Literal["v1", "v2"], ANY_CASE] = attribute("v1", create=USER, update=USER)
    phase1_negotiation_mode: Annotated[Literal["main", "aggressive"], ANY_CASE] = attribute(
        "main", create=USER, update=USER
    )


@declare("ipsecpolicy", "ipsecpolicies", spoken="IPsec policy")
class IPsecPolicy(Policy):
    transform_protocol: Annotated[Literal["esp"], ANY_CASE] = attribute("esp", create=USER, update=USER)
    encapsulation_mode: Annotated[Literal["tunnel"], ANY_CASE] = attribute("tunnel", create=USER, update=USER)


@declare("endpoint_group")
class VPNEndpointGroup(Named):
    type: Annotated[Literal["cidr", "subnet"], ANY_CASE] = attribute(create=USER, required=True)
    # CIDRs, or the ids of subnets.
    endpoints: Annotated[tuple[Text, ...], Field(max_length=MAX_PAIRS), NULL_IS_EMPTY, ONE_OR_MANY] = (
        attribute((), create=USER, rows=Rows())
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class Running(Named):
    admin_state_up: bool = attribute(True, create=USER, update=USER)
    status: str = attribute(PENDING_CREATE)
    status_reason: str = attribute("")


@declare("vpnservice", spoken="VPN service")
class VPNService(Running):
    router_id: Id = attribute(create=USER, required=True, references="routers")
    # With one, its connections have `peer_cidrs` in place of endpoint groups.
    subnet_id: Id | None = attribute(None, create=USER, references="subnets")
    port_id: Id | None = attribute(None, read=NOBODY, references="ports")

    class Unstored:
        external_v4_ip: str | None = attribute()
        external_v6_ip: str | None = attribute()


@declare("ipsec_site_connection", spoken="VPN connection")
@dataclass(frozen=True, slots=True, kw_only=True)
class IPsecSiteConnection(Running):
    part_of = ("vpnservice_id",)
    vpnservice_id: Id = attribute(create=USER, required=True, references="vpnservices")
    ikepolicy_id: Id = attribute(create=USER, required=True, references="ikepolicies")
    ipsecpolicy_id: Id = attribute(create=USER, required=True, references="ipsecpolicies")
    local_ep_group_id: Id | None = attribute(None, create=USER, update=USER, references="endpoint_groups")
    peer_ep_group_id: Id | None = attribute(None, create=USER, update=USER, references="endpoint_groups")
    peer_cidrs: Annotated[
        tuple[Cidr, ...], Field(max_length=MAX_PAIRS), DISTINCT, NULL_IS_EMPTY, ONE_OR_MANY
    ] = attribute((), create=USER, update=USER)
    peer_address: PeerAddress = attribute(create=USER, update=USER, required=True)
    peer_id: Annotated[Identity, Field(min_length=1)] = attribute(create=USER, update=USER, required=True)
    # By default, the service's address.
    local_id: Annotated[Identity, NULL_IS_BLANK] = attribute("", create=USER, update=USER)
    psk: Annotated[Text, Field(min_length=1)] = attribute(
        create=USER, update=USER, required=True, secret=True
    )
    initiator: Annotated[Literal["bi-directional", "response-only"], ANY_CASE] = attribute(
        BI_DIRECTIONAL, create=USER, update=USER
    )
    mtu: Annotated[int, Field(ge=68, le=65535), BeforeValidator(not_boolean)] = attribute(
        1500, create=USER, update=USER
    )
    dpd: Dpd = attribute(Dpd(), create=USER, update=USER, accepts=DpdRequest | None)
    auth_mode: str = attribute("psk")
    route_mode: str = attribute("static")

    def __repr__(self) -> str:
        """Without its key and ids."""
        return f"IPsecSiteConnection(id={self.id!r})"


give_quota(VPNService, 10)
give_quota(IPsecSiteConnection, 20)
give_quota(IKEPolicy, 50)
give_quota(IPsecPolicy, 50)
give_quota(VPNEndpointGroup, 100)
