"""Speakers, their peers, and what there is to announce."""

from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from controller.model.declaration import NOBODY, USER, Rows, attribute, declare
from controller.model.record import Record
from controller.model.resource import Bare
from controller.model.values import (
    ANY_CASE,
    DISTINCT,
    NULL_IS_EMPTY,
    Id,
    IpAddress,
    IpVersion,
    Text,
    not_boolean,
)

_AS_TRANS = 23456
_MD5_KEY_BYTES = 80


def _real_as(number: int) -> int:
    if number == _AS_TRANS:
        raise ValueError(f"{number} is reserved: it stands in for numbers of four bytes")
    return number


def _dialable(text: str) -> str:
    address = ip_address(text)
    if address.is_unspecified or address.is_multicast or text == "255.255.255.255":
        raise ValueError(f"{text} is not the address of one host")
    if isinstance(address, IPv6Address) and address.is_link_local:
        raise ValueError(f"{text} is link-local, and a peer names no interface; use its global address")
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        raise ValueError(f"{text} is an IPv4 address; write it as {address.ipv4_mapped}")
    return text


def _md5_key(text: str) -> str:
    if not 0 < len(text.encode()) <= _MD5_KEY_BYTES:
        raise ValueError(f"a TCP MD5 key has 1 to {_MD5_KEY_BYTES} bytes")
    return text


AsNumber = Annotated[int, Field(ge=1, le=2**32 - 1), BeforeValidator(not_boolean), AfterValidator(_real_as)]


@declare("bgp_peer")
@dataclass(frozen=True, slots=True, kw_only=True, repr=False)  # a repr would show the password
class BgpPeer(Bare):
    name: Text = attribute("", create=USER, update=USER)
    peer_ip: Annotated[IpAddress, AfterValidator(_dialable)] = attribute(create=USER, required=True)
    remote_as: AsNumber = attribute(create=USER, required=True)
    auth_type: Annotated[Literal["none", "md5"], ANY_CASE] = attribute("none", create=USER)
    password: Annotated[str, AfterValidator(_md5_key)] | None = attribute(
        None, create=USER, update=USER, read=NOBODY, secret=True
    )


@declare("bgp_speaker")
class BgpSpeaker(Bare):
    name: Text = attribute("", create=USER, update=USER)
    local_as: AsNumber = attribute(create=USER, required=True)
    ip_version: IpVersion = attribute(4, create=USER)
    advertise_floating_ip_host_routes: bool = attribute(True, create=USER, update=USER)
    advertise_tenant_networks: bool = attribute(True, create=USER, update=USER)
    peers: tuple[Id, ...] = attribute((), rows=Rows(references={"value": "bgp_peers"}))
    networks: Annotated[tuple[Id, ...], Field(max_length=1000), NULL_IS_EMPTY, DISTINCT] = attribute(
        (), create=USER, rows=Rows(references={"value": "networks"})
    )


@dataclass(frozen=True, slots=True)
class AdvertisedRoute:
    destination: str
    next_hop: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Advert(Record):
    """What speakers announce for a router's interface or floating IP. The id is that port's."""

    part_of = ("gateway_port_id", "next_hops")
    gateway_port_id: str
    # By speaker and destination.
    next_hops: dict[tuple[str, str], str]
    # The destinations whose guests have this router as their gateway.
    default_for: frozenset[str]
