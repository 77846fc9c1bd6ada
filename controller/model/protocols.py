"""IP protocols, by the names and numbers that rules give them."""

from typing import Annotated

from pydantic import BeforeValidator

# fmt: off
NUMBERS = {
    "ip": 0, "hopopt": 0, "icmp": 1, "igmp": 2, "ipip": 4, "tcp": 6, "egp": 8, "udp": 17, "dccp": 33,
    "ipv6-encap": 41, "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51,
    "icmpv6": 58, "ipv6-icmp": 58, "ipv6-nonxt": 59, "ipv6-opts": 60, "ospf": 89, "vrrp": 112, "pgm": 113,
    "sctp": 132, "udplite": 136,
}
# fmt: on
ANY_PROTOCOL = -1
ICMP_PROTOCOLS = frozenset(NUMBERS[name] for name in ("icmp", "ipv6-icmp"))
# DCCP and UDP-Lite have ports too, but Open vSwitch does not read them.
PORT_PROTOCOLS = frozenset(NUMBERS[name] for name in ("tcp", "udp", "sctp"))
IPV6_PROTOCOLS = frozenset(number for name, number in NUMBERS.items() if name.startswith("ipv6-"))


def protocol_number(protocol: str | None) -> int:
    """As in Neutron, 0 stands for any. The protocol that has this number goes by its name alone."""
    if protocol is None or protocol in ("ip", "0"):
        return ANY_PROTOCOL
    return NUMBERS[protocol] if protocol in NUMBERS else int(protocol)


def _canonical(value: object) -> str:
    text = str(value).lower()
    if text in NUMBERS:
        return text
    if text.isdecimal() and len(text) <= 3 and int(text) <= 255:
        return str(int(text))
    raise ValueError(
        f"protocol {text[:40]!r} is not supported. Give 0 to 255, or one of {', '.join(NUMBERS)}"
    )


Protocol = Annotated[str, BeforeValidator(_canonical)]
ANY_IS_NULL = BeforeValidator(lambda value: None if str(value).lower() == "any" else value)
