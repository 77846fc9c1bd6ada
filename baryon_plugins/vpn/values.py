"""The types of the fields that only VPNs have."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator

from controller.model.values import ANY_CASE, Text, canonical_address, closed, not_boolean

BI_DIRECTIONAL = "bi-directional"
_YEAR, _DAY = 365 * 86400, 86400
# strongSwan takes such an id only in hexadecimal, and has 255 letters for it.
_MOST_BYTES_BEYOND_ASCII = 120
_HOST_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}\.?")

# fmt: off
Encryption = Annotated[Literal[
    "3des", "aes-128", "aes-192", "aes-256", "aes-128-ctr", "aes-192-ctr", "aes-256-ctr",
    "aes-128-ccm-8", "aes-192-ccm-8", "aes-256-ccm-8", "aes-128-ccm-12", "aes-192-ccm-12", "aes-256-ccm-12",
    "aes-128-ccm-16", "aes-192-ccm-16", "aes-256-ccm-16",
    "aes-128-gcm-8", "aes-192-gcm-8", "aes-256-gcm-8", "aes-128-gcm-12", "aes-192-gcm-12", "aes-256-gcm-12",
    "aes-128-gcm-16", "aes-192-gcm-16", "aes-256-gcm-16",
], ANY_CASE]
Group = Annotated[Literal[
    "group2", "group5", "group14", "group15", "group16", "group17", "group18", "group19", "group20",
    "group21", "group22", "group23", "group24", "group25", "group26", "group27", "group28", "group29",
    "group30", "group31",
], ANY_CASE]
# fmt: on
Integrity = Annotated[Literal["sha1", "sha256", "sha384", "sha512", "aes-xcbc", "aes-cmac"], ANY_CASE]
DpdAction = Annotated[Literal["hold", "clear", "restart", "restart-by-peer", "disabled"], ANY_CASE]
_Seconds = Annotated[Literal["seconds"], ANY_CASE]
_DpdSeconds = Annotated[int, Field(ge=0, le=_DAY), BeforeValidator(not_boolean)]

# Neutron takes one item in place of a list.
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Quoted(int):
    """A number that was sent as text."""


def _note_quotes(value: object, inner: Callable[[Any], int]) -> int:
    return Quoted(inner(value)) if isinstance(value, str) else inner(value)


@dataclass(frozen=True, slots=True)
class Lifetime:
    units: _Seconds = "seconds"
    value: int = 3600


@closed
@dataclass(frozen=True, slots=True)
class LifetimeRequest:
    units: _Seconds | None = None
    value: (
        Annotated[int, Field(ge=60, le=_YEAR), BeforeValidator(not_boolean), WrapValidator(_note_quotes)]
        | None
    ) = None


@dataclass(frozen=True, slots=True)
class Dpd:
    """Dead peer detection."""

    action: DpdAction = "hold"
    interval: int = 30
    timeout: int = 120


@closed
@dataclass(frozen=True, slots=True)
class DpdRequest:
    action: DpdAction | None = None
    interval: _DpdSeconds | None = None
    timeout: _DpdSeconds | None = None


def _peer_address(text: str) -> str:
    if _HOST_NAME.fullmatch(text := text.strip().lower()):
        return text
    try:
        address = ip_address(text := canonical_address(text))
    except ValueError:
        raise ValueError(f"{text!r} is neither an IP address nor a host name") from None
    if address.is_multicast or address.is_loopback or address.is_link_local:
        raise ValueError(f"no other site can have the address {text}")
    return text


def version_of(peer_address: str) -> int | None:
    """None for a name."""
    return None if _HOST_NAME.fullmatch(peer_address) else ip_address(peer_address).version


def is_plain(identity: str) -> bool:
    return identity.isascii() and identity.isprintable()


def _identity(text: str) -> str:
    if not is_plain(text) and len(text.encode()) > _MOST_BYTES_BEYOND_ASCII:
        raise ValueError(f"an id that is not printable ASCII has at most {_MOST_BYTES_BEYOND_ASCII} bytes")
    return text


PeerAddress = Annotated[Text, AfterValidator(_peer_address), Field(examples=["198.51.100.7"])]
Identity = Annotated[Text, AfterValidator(_identity)]
