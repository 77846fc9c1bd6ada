"""The types of load balancers' fields. Whatever reaches haproxy's file is held to a narrow form here."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_address
from typing import Annotated, Any, Literal, Self, get_args

import netaddr
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from controller.model.values import (
    ANY_CASE,
    AS_SET,
    NULL_IS_EMPTY,
    Id,
    Integer,
    IpAddress,
    Tag,
    Text,
    canonical_address,
    closed,
    null_is,
)

TLS_HEADERS = tuple(
    f"X-SSL-{each}"
    for each in (
        *("Client-Verify", "Client-Has-Cert", "Client-DN", "Client-CN", "Issuer"),
        *("Client-SHA1", "Client-Not-Before", "Client-Not-After"),
    )
)
HEADERS = ("X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto", *TLS_HEADERS)


def among(choices: Any) -> BeforeValidator:
    """Takes any letter case, and names what it refuses."""

    def check(value: object) -> str:
        if not (isinstance(value, str) and value.upper() in get_args(choices)):
            raise ValueError(f"{value!r:.60} is not supported. Choose from {', '.join(get_args(choices))}")
        return value.upper()

    return BeforeValidator(check)


def shaped(pattern: str, form: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"{text!r} must be {form}")
        return text.strip()

    return AfterValidator(check)


def _ascending_codes(text: str) -> str:
    first, dash, last = text.partition("-")
    if dash and first > last:
        raise ValueError(f"{text!r} must name the lower code first")
    return text.replace(" ", "")


def _another_host(text: str) -> str:
    """These would lead to haproxy's own namespace, or to the metadata service."""
    address = ip_address(canonical_address(text))
    mapped = isinstance(address, IPv6Address) and address.ipv4_mapped
    if mapped or address.is_loopback or address.is_link_local or address.is_multicast or not int(address):
        raise ValueError(f"{text} is a loopback, link-local, multicast, mapped or zero address")
    return text


def _netmask(text: str) -> str:
    if not netaddr.IPAddress(text).is_netmask():
        raise ValueError(f"{text} is not a netmask, such as 255.255.255.0")
    return text


def _connection_limit(value: object) -> object:
    if value in (0, "0") or isinstance(value, bool):
        raise ValueError("it must be at least 1, or -1 for no limit")
    return -1 if value is None else value


def _headers(asked: dict[str, Any]) -> dict[str, Any]:
    known, headers = {name.lower(): name for name in HEADERS}, {}
    for name, value in asked.items():
        if name.lower() not in known:
            raise ValueError(f"{name!r:.60} is not supported. Choose from {', '.join(HEADERS)}")
        if str(value).lower() not in ("true", "false"):
            raise ValueError(f"{name} must be true or false")
        headers[known[name.lower()]] = str(value).lower()
    return headers


_ListenerProtocol = Literal["TCP", "HTTP", "HTTPS", "UDP", "TERMINATED_HTTPS", "PROMETHEUS"]
_PoolProtocol = Literal["TCP", "HTTP", "HTTPS", "PROXY", "PROXYV2", "UDP"]
_Algorithm = Literal["ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"]
_PersistenceType = Literal["SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"]
_MonitorType = Literal["TCP", "HTTP", "HTTPS", "TLS-HELLO", "UDP-CONNECT", "PING"]
_HttpMethod = Literal["GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH", "TRACE", "CONNECT"]
# All are alike. Clients that are set up for Octavia ask for the others.
_Provider = Literal["baryon", "amphora", "octavia", "ovn"]
PROVIDERS: tuple[str, ...] = get_args(_Provider)
OWN_PROVIDER = PROVIDERS[0]

ListenerProtocol = Annotated[_ListenerProtocol, among(_ListenerProtocol)]
PoolProtocol = Annotated[_PoolProtocol, among(_PoolProtocol)]
Algorithm = Annotated[_Algorithm, among(_Algorithm)]
MonitorType = Annotated[_MonitorType, among(_MonitorType)]
HttpMethod = Annotated[_HttpMethod, among(_HttpMethod)]
Provider = Annotated[_Provider, ANY_CASE, null_is(OWN_PROVIDER)]

ConnectionLimit = Annotated[int, Field(ge=-1, le=1_000_000), BeforeValidator(_connection_limit)]
Headers = Annotated[dict[str, Any], AfterValidator(_headers), null_is({})]
Milliseconds = Annotated[Integer, Field(le=2**31 - 1)]
Seconds = Annotated[Integer, Field(ge=1, le=86_400)]
Retries = Annotated[Integer, Field(ge=1, le=10)]
Weight = Annotated[Integer, Field(le=256), null_is(1)]
# As it was typed.
MemberAddress = Annotated[str, AfterValidator(_another_host), Field(examples=["10.0.0.5", "2001:db8::5"])]
# Without repeats, and in the order in which it was sent: Terraform compares some lists by position.
IN_ORDER = AfterValidator(lambda items: tuple(dict.fromkeys(items)))
Netmask = Annotated[IpAddress, AfterValidator(_netmask)]
# Octavia has no limit, and its own tests send 100.
Tags = Annotated[tuple[Tag, ...], Field(max_length=200), AS_SET, NULL_IS_EMPTY]
Json = Annotated[str, Field(max_length=4096, examples=["{}"])]
HttpVersion = Annotated[float, Field(ge=1.0, le=1.1, multiple_of=0.1)]
UrlPath = Annotated[
    Text, shaped(r"/[A-Za-z0-9._~!$&()*+,;=:@/?%-]*", "a path that starts with '/', with the rest %-encoded")
]
StatusCodes = Annotated[
    Text,
    shaped(r"[1-5][0-9]{2}(-[1-5][0-9]{2}|( *, *[1-5][0-9]{2})*)", "like 200, 200,202 or 200-204"),
    AfterValidator(_ascending_codes),
]
DomainName = Annotated[Text, shaped(r"[A-Za-z0-9][A-Za-z0-9.-]*", "a host name")]
CookieName = Annotated[Text, shaped(r"[A-Za-z0-9._-]+", "made of letters, digits, '.', '_' and '-'")]


@closed
@dataclass(frozen=True, slots=True)
class Vip:
    subnet_id: Id
    ip_address: IpAddress | None = None


@closed
@dataclass(frozen=True, slots=True)
class Persistence:
    type: Annotated[_PersistenceType, among(_PersistenceType)]
    cookie_name: CookieName | None = None
    # For UDP: the seconds for which a client is remembered, and the mask of the clients that count as one.
    persistence_timeout: Annotated[Integer, Field(ge=1, le=65_535)] | None = None
    persistence_granularity: Netmask | None = None

    @model_validator(mode="after")
    def _names_its_cookie(self) -> Self:
        if (self.type == "APP_COOKIE") != bool(self.cookie_name):
            raise ValueError("APP_COOKIE needs a cookie_name, and the other types take none")
        return self
