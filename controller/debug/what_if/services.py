"""Sets of ports and protocols. Each is an integer, with a bit for each port, or for each protocol."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import cache, lru_cache

from controller.debug.trace.traffic import Traffic
from controller.model.protocols import NUMBERS
from controller.pipeline.values import ICMPV4, ICMPV6, TCP, UDP

_NAMES = {number: name for name, number in NUMBERS.items() if number}
# What a protocol with ports is tried with, when it is one of the others.
_ANY_PORT = 1


class Space(Enum):
    PING = "icmp"
    TCP = "tcp"
    UDP = "udp"
    OTHER = "other protocols"

    @cache
    def whole(self, version: int) -> int:
        if self is not Space.OTHER:
            return 1 if self is Space.PING else (1 << 65536) - 2
        others = (each for each in range(1, 256) if each not in (ICMPV4, ICMPV6, TCP, UDP))
        return sum(1 << each for each in others if Traffic(each).version in (None, version))

    def traffic(self, number: int) -> Traffic:
        if self is Space.OTHER:
            return Traffic(number, _ANY_PORT)
        return Traffic(None) if self is Space.PING else Traffic(NUMBERS[self.value], number)


Services = Mapping[Space, int]


@lru_cache(maxsize=1024)
def matching(value: int, mask: int, bits: int) -> int:
    """The numbers that a masked value of a field takes in."""
    found = 1 << value
    for bit in range(bits):
        if not mask >> bit & 1:
            found |= found << (1 << bit)
    return found


def lowest(numbers: int) -> int:
    return (numbers & -numbers).bit_length() - 1


def runs(numbers: int) -> Iterator[tuple[int, int]]:
    return ((run.start(), run.end() - 1) for run in re.finditer("1+", f"{numbers:b}"[::-1]))


def in_words(services: Services, version: int) -> list[str]:
    if all(services.get(space) == space.whole(version) for space in Space):
        return ["all"]
    words = []
    for space in (each for each in Space if services.get(each)):
        if space in (Space.PING, Space.OTHER) and services[space] == space.whole(version):
            words.append(space.value)
            continue
        prefix = "protocol" if space is Space.OTHER else space.value
        for low, high in runs(services[space]):
            name = _NAMES.get(low) if space is Space.OTHER and low == high else None
            words.append(name or (f"{prefix}/{low}" if low == high else f"{prefix}/{low}-{high}"))
    return words
