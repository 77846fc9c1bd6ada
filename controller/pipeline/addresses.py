"""Addresses in the forms that flows use."""

import struct
from ipaddress import IPv6Address


def link_local(mac: str) -> str:
    """What an interface makes of its MAC, by modified EUI-64. netaddr is slower, and every port needs it."""
    octets = bytes.fromhex(mac.replace(":", ""))
    identifier = bytes([octets[0] ^ 2]) + octets[1:3] + b"\xff\xfe" + octets[3:]
    first, *rest = struct.unpack("!4H", identifier)
    return "fe80::" + ":".join([f"{group:x}" for group in ((first, *rest) if first else rest)])


def without_host_prefix(text: str) -> str:
    """A prefix that holds a single address as that address, and anything else as it is."""
    return text.removesuffix("/128" if ":" in text else "/32")


def address_text(value: int) -> str:
    """What the `address` register holds."""
    address = IPv6Address(value)
    return str(address.ipv4_mapped or address)
