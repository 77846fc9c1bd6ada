"""What differs between IPv4 and IPv6, so that routing is written once."""

from dataclasses import dataclass

from controller.pipeline import fields as f
from controller.pipeline.fields import Field, Value
from controller.pipeline.flow import Match
from controller.pipeline.values import ICMPV4, ICMPV6, IPV4, IPV6, LINK_LOCAL


@dataclass(frozen=True, slots=True)
class Family:
    eth_type: int
    source: Field
    destination: Field
    icmp: int
    icmp_type: Field
    echo_request: int
    echo_reply: int
    # Destinations that no router forwards to, whatever its default route.
    unroutable: tuple[str, ...]

    def to(self, prefix: str, **more: Value) -> Match:
        return Match(eth_type=self.eth_type, **{self.destination.name: prefix}, **more)


V4 = Family(
    *(IPV4, f.IPV4_SRC, f.IPV4_DST, ICMPV4, f.ICMPV4_TYPE),
    echo_request=8,
    echo_reply=0,
    unroutable=("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32"),
)
V6 = Family(
    *(IPV6, f.IPV6_SRC, f.IPV6_DST, ICMPV6, f.ICMPV6_TYPE),
    echo_request=128,
    echo_reply=129,
    unroutable=("::/127", LINK_LOCAL, "ff00::/8"),
)
FAMILIES = {4: V4, 6: V6}


def family_of(address: str) -> Family:
    return V6 if ":" in address else V4
