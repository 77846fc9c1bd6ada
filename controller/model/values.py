"""The types of fields. Each checks what a client sends and brings it to one canonical form."""

import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import netaddr
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    with_config,
)

# Put above a dataclass that is nested in a resource, so that a misspelt key is an error.
closed = with_config(ConfigDict(extra="forbid"))


class NamedError(ValueError):
    """A bad value for which Neutron's API has an error type of its own."""

    def __init__(self, name: str, error: ValidationError) -> None:
        super().__init__(name)
        self.name, self.error = name, error


def refused_as(name: str, problem: str = "") -> WrapValidator:
    """In `Annotated`, gives the error type for what stands before it: any problem, or one of pydantic's."""

    def validate(value: object, inner: Callable[[Any], object]) -> object:
        try:
            return inner(value)
        except ValidationError as error:
            if problem in ("", error.errors()[0]["type"]):
                raise NamedError(name, error) from None
            raise

    return WrapValidator(validate)


def null_is(default: object) -> BeforeValidator:
    """Clients unset a field by sending null."""
    return BeforeValidator(lambda value: default if value is None else value)


def canonical_address(text: str) -> str:
    try:
        return str(netaddr.IPAddress(text))
    except (netaddr.AddrFormatError, ValueError):
        raise ValueError(f"{text!r} is not a valid IP address") from None


def _canonical_cidr(text: str) -> str:
    try:
        address, length = text.split("/")
        mask = length if "." in length else int(length)
        return str(netaddr.IPNetwork(f"{canonical_address(address)}/{mask}").cidr)
    except (netaddr.AddrFormatError, ValueError):
        raise ValueError(f"{text!r} is not a valid CIDR, such as 10.0.0.0/24 or 2001:db8::/64") from None


def _address_or_cidr(text: str) -> str:
    """Unlike a subnet's CIDR, it keeps its host bits."""
    if "/" not in text:
        return canonical_address(text)
    return f"{canonical_address(text.partition('/')[0])}/{_canonical_cidr(text).partition('/')[2]}"


def _destination(text: str) -> str:
    block = netaddr.IPNetwork(_canonical_cidr(text))
    if _address_or_cidr(text) != str(block):
        raise ValueError(f"{text!r} is not a valid CIDR: it has host bits, and its network is {block}")
    if block.is_loopback():
        raise ValueError(f"{text!r} is not a routable CIDR")
    return str(block)


def _with_length(text: str) -> str:
    return str(netaddr.IPNetwork(text))


def _canonical_mac(text: str) -> str:
    # netaddr would also take a bare number, or 64 bits.
    if not (
        re.fullmatch(r"(\w{1,2}[:-]){5}\w{1,2}|(\w{4}\.?){3}", text, re.ASCII) and netaddr.valid_mac(text)
    ):
        raise ValueError(f"{text!r} is not a valid MAC address, such as fa:16:3e:00:00:01")
    mac = netaddr.EUI(text, dialect=netaddr.mac_unix_expanded)
    if not int(mac) or mac[0] & 1:
        raise ValueError(f"{text!r} is a multicast or all-zero MAC address, which no interface can have")
    return str(mac)


def canonical_uuid(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError:
        raise ValueError(f"{text!r} is not a valid UUID") from None


def not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not an integer")
    return value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def _digits(value: object) -> object:
    return int(value) if value in ("4", "6") and isinstance(value, str) else value


def _distinct(values: tuple[object, ...]) -> tuple[object, ...]:
    if len(set(values)) < len(values):
        raise ValueError("the list has duplicate items")
    return values


def _sorted_set(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(set(values)))


def _plain_word(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", text):
        raise ValueError(f"{text!r} must be made of letters, digits, '.', '_' and '-'")
    return text


def _tag(text: str) -> str:
    if "," in text:
        raise ValueError(f"{text!r} has a comma, which separates tags in a filter")
    return text


# Modifiers, for use in `Annotated`.
ANY_CASE = BeforeValidator(_lower)
DISTINCT = AfterValidator(_distinct)
AS_SET = AfterValidator(_sorted_set)
NULL_IS_EMPTY = null_is(())
NULL_IS_BLANK = null_is("")
BLANK_IS_NULL = BeforeValidator(lambda value: None if value == "" else value)

Integer = Annotated[int, Field(ge=0, le=2**63 - 1), BeforeValidator(not_boolean)]
Text = Annotated[str, Field(max_length=255)]
# A name that is safe in a switch's configuration and on a command line.
Word = Annotated[Text, AfterValidator(_plain_word)]
BridgeName = Annotated[str, Field(max_length=15), AfterValidator(_plain_word)]
Id = Annotated[str, AfterValidator(canonical_uuid), Field(json_schema_extra={"format": "uuid"})]
IpAddress = Annotated[str, AfterValidator(canonical_address), Field(examples=["10.0.0.5", "2001:db8::5"])]
Cidr = Annotated[str, AfterValidator(_canonical_cidr), Field(examples=["10.0.0.0/24", "2001:db8::/64"])]
AddressOrCidr = Annotated[str, AfterValidator(_address_or_cidr)]
Prefix = Annotated[AddressOrCidr, AfterValidator(_with_length)]
Mac = Annotated[str, AfterValidator(_canonical_mac), Field(examples=["fa:16:3e:00:00:01"])]
IpVersion = Annotated[Literal[4, 6], BeforeValidator(_digits)]
PrefixLength = Annotated[int, Field(ge=0, le=128), BeforeValidator(not_boolean)]
Tag = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_tag)]
# Where a network's DHCP servers or a router's gateway should be, if a node there can take it.
ZoneHints = Annotated[tuple[Word, ...], Field(max_length=20), NULL_IS_EMPTY, DISTINCT]
Tags = Annotated[tuple[Tag, ...], Field(max_length=50), AS_SET]


@closed
@dataclass(frozen=True, slots=True)
class Route:
    destination: Annotated[
        str, AfterValidator(_destination), Field(examples=["10.0.0.0/24", "2001:db8::/64"])
    ]
    nexthop: IpAddress
