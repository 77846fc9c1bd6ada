"""Which of a server's prefixes is taken, and for how long."""

from ipaddress import IPv6Network
from typing import NamedTuple

from controller.apps.delegation.dhcpv6 import NO_PREFIX_AVAILABLE, Answer, Offer

SHORTEST_PREFIX, SUBNET_PREFIX = 32, 64
# In seconds. Each renewal is a write to the database.
SHORTEST_LIFETIME, SHORTEST_RENEWAL = 5, 2
_ROUTABLE = IPv6Network("2000::/3"), IPv6Network("fc00::/7")


class Unusable(Exception):
    """Says what is wrong with a server's answer."""


class Terms(NamedTuple):
    prefix: str
    # In seconds from the answer.
    renew: float
    rebind: float
    preferred: float
    valid: float


def withdraws(answer: Answer, prefix: str) -> bool:
    return any(each.prefix == prefix and not each.valid for each in answer.offers)


def terms_of(answer: Answer, held: str) -> Terms:
    """The prefix that is held stays while the server prefers it, or offers nothing better."""
    offers = [each for each in answer.offers if each.valid]
    if answer.status not in (0, NO_PREFIX_AVAILABLE):
        raise Unusable(f"the DHCPv6 server refuses, with status {answer.status}")
    if not offers:
        raise Unusable("the DHCPv6 server has no prefix to delegate")
    if answer.t1 > answer.t2 > 0:
        raise Unusable(f"the DHCPv6 server's T1 of {answer.t1} s is later than its T2 of {answer.t2} s")
    best = max(offers, key=lambda each: (not _flaw(each), each.preferred > 0, each.prefix == held))
    if flaw := _flaw(best):
        raise Unusable(f"the DHCPv6 server offers {best.prefix}, which {flaw}")
    # Times that are left to the client, or would come too late, are those that the RFC recommends.
    span = best.preferred or best.valid
    renew = max(answer.t1 if 0 < answer.t1 < span else 0.5 * span, SHORTEST_RENEWAL)
    rebind = max(answer.t2 if 0 < answer.t2 < best.valid else 0.8 * span, renew)
    return Terms(best.prefix, renew, rebind, best.preferred, best.valid)


def subnet_of(prefix: str) -> str:
    return f"{prefix.partition('/')[0]}/{SUBNET_PREFIX}"


def _flaw(offer: Offer) -> str:
    try:
        block = IPv6Network(offer.prefix)
    except ValueError:
        return "is no prefix"
    if not SHORTEST_PREFIX <= block.prefixlen <= SUBNET_PREFIX:
        return f"is not from a /{SHORTEST_PREFIX} to a /{SUBNET_PREFIX}"
    if not any(map(block.subnet_of, _ROUTABLE)):
        return "is neither global nor unique local"
    if offer.preferred > offer.valid:
        return "would be preferred for longer than it is valid"
    return f"is valid for only {offer.valid} s" if offer.valid < SHORTEST_LIFETIME else ""
