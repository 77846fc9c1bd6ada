"""What a server may send that Kea will not."""

import random
import struct
from ipaddress import IPv6Address

import pytest

from controller.apps.delegation import dhcpv6
from controller.apps.delegation.dhcpv6 import Answer, Offer
from controller.apps.delegation.offers import Terms, Unusable, terms_of

GOOD, OTHER = "2001:db8:1::/64", "2001:db8:2::/64"


def reply(*offers, **fields):
    return Answer(7, b"abc", b"me", "00", offers=tuple(Offer(*each) for each in offers), **fields)


def test_nonsense_is_refused_with_its_cause():
    for cause, answers in {
        "neither global": [
            reply((each, 60, 90)) for each in ("::/64", "fe80::/64", "ff02::/64", "64:ff9b::/64")
        ],
        "not from a /32 to a /64": [reply((each, 60, 90)) for each in ("::/0", "2000::/3", "2001:db8::/65")],
        "is no prefix": [reply((each, 60, 90)) for each in ("2001:db8::1/64", "2001:db8::/200")],
        "longer than it is valid": [reply((GOOD, 91, 90))],
        "valid for only 1 s": [reply((GOOD, 1, 1))],
        "later than its T2": [reply((GOOD, 60, 90), t1=50, t2=40)],
        "no prefix to delegate": [reply(), reply((GOOD, 0, 0)), reply(status=6)],
        "refuses, with status 1": [reply((GOOD, 60, 90), status=1)],
    }.items():
        for answer in answers:
            with pytest.raises(Unusable, match=cause):
                terms_of(answer, GOOD)


def test_the_held_prefix_stays_while_it_is_preferred_and_is_renewed_in_time():
    assert terms_of(reply((OTHER, 900, 900), (GOOD, 100, 200)), GOOD) == Terms(GOOD, 50, 80, 100, 200)
    assert terms_of(reply((GOOD, 0, 200), (OTHER, 60, 90), t1=9, t2=20), GOOD) == Terms(OTHER, 9, 20, 60, 90)
    assert terms_of(reply(("fe80::/64", 60, 90), (OTHER, 60, 90)), GOOD).prefix == OTHER
    assert terms_of(reply((GOOD, 100, 200), t1=2**32 - 1, t2=2**32 - 1), GOOD)[1:3] == (50, 80)
    assert terms_of(reply((GOOD, 100, 200), t1=1, t2=1), GOOD)[1:3] == (2, 2)


def test_a_damaged_answer_is_ignored_or_refused():
    def option(code, body):
        return struct.pack("!HH", code, len(body)) + body

    prefix = option(26, struct.pack("!IIB", 60, 90, 64) + IPv6Address("2001:db8:1::").packed)
    whole = (
        b"\x07abc" + option(1, b"me") + option(2, b"\0") + option(25, struct.pack("!III", 1, 0, 0) + prefix)
    )
    assert dhcpv6.read(whole) == reply((GOOD, 60, 90))
    assert not any(answer and answer.offers for answer in (dhcpv6.read(whole[:n]) for n in range(len(whole))))

    dice, outcomes = random.Random(1), set()
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[dice.randrange(len(whole))] = dice.randrange(256)
        try:
            outcomes.add(bool((answer := dhcpv6.read(bytes(damaged))) and terms_of(answer, GOOD)))
        except Unusable:
            outcomes.add("refused")
    assert outcomes == {True, False, "refused"}
