"""Which records name which addresses and ports. What the same records name is treated alike."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from controller.debug.what_if.scope import Scope, leaves
from controller.model.judged import Judged
from controller.model.port import Port
from controller.model.record import Record

Prefix = IPv4Network | IPv6Network
_PREFIX = re.compile(r"[0-9a-f]*[.:][0-9a-f.:]+(/\d+)?")
EVERYWHERE = {4: ip_network("0.0.0.0/0"), 6: ip_network("::/0")}
# No host beyond a router has one of these.
NOT_ROUTED = [
    *map(ip_network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3")),
    *map(ip_network, ("::/8", "fe80::/10", "ff00::/8")),
]


@dataclass(eq=False, slots=True)
class Region:
    """Addresses that the same records name."""

    version: int
    # First and last addresses.
    ranges: list[tuple[int, int]] = field(default_factory=list)
    # Every record that names it; and the narrowest prefixes by which one does, with those that do so.
    records: list[Record] = field(default_factory=list)
    narrowest: dict[Prefix, list[Record]] = field(default_factory=dict)
    is_routed: bool = True


def prefixes_in(record: Record, plain: str = "") -> Iterator[tuple[Hashable, Prefix]]:
    """Each after where it stands."""
    for name, item, leaf in leaves(record):
        if isinstance(leaf, str) and _PREFIX.fullmatch(leaf) and name not in plain.split():
            with suppress(ValueError):  # a MAC, for one
                yield (name, item), ip_network(leaf, strict=False)


class Mentions:
    def __init__(self) -> None:
        self.regions: list[Region] = []
        self.of_ports: dict[str, set[Hashable]] = defaultdict(set)
        self._starts: dict[int, list[int]] = {4: [], 6: []}
        self._at: dict[int, list[Region]] = {4: [], 6: []}

    def region_of(self, address: str) -> Region:
        parsed = ip_address(address)
        return self._at[parsed.version][bisect_right(self._starts[parsed.version], int(parsed)) - 1]

    def gather(self, scope: Scope, judged: Mapping[type[Record], Judged]) -> Iterator[None]:
        named: dict[Prefix, dict[Hashable, Record]] = {
            each: {} for each in (*EVERYWHERE.values(), *NOT_ROUTED)
        }
        for versions in scope.records():
            for number, record in enumerate(versions):
                plain = judged[type(record)].plain if type(record) in judged else ""
                for where, prefix in prefixes_in(record, plain):
                    named.setdefault(prefix, {})[record.id, number, where] = record
                    yield
                for name, _, leaf in () if isinstance(record, Port) else leaves(record):
                    if isinstance(leaf, str) and scope.keys.get(leaf) is Port and name not in plain.split():
                        self.of_ports[leaf].add((record.id, number, name))
            yield
        for version in EVERYWHERE:
            yield from self._divide(version, {key: it for key, it in named.items() if key.version == version})

    def _divide(self, version: int, named: dict[Prefix, dict[Hashable, Record]]) -> Iterator[None]:
        """Prefixes nest, so one sweep with a stack cuts them into ranges."""
        regions: dict[Hashable, Region] = {}
        stack: list[tuple[int, Prefix, frozenset[Hashable], Region]] = []
        start = 0

        def close(last: int) -> None:
            nonlocal start
            if start <= last:
                _, prefix, _, region = stack[-1]
                region.ranges.append((start, last))
                region.narrowest[prefix] = list(named[prefix].values())
                self._starts[version].append(start)
                self._at[version].append(region)
                start = last + 1

        for first, _, prefix in sorted((int(each.network_address), each.prefixlen, each) for each in named):
            while stack and stack[-1][0] < first:
                close(stack[-1][0])
                stack.pop()
            if stack:
                close(first - 1)
            _, _, outer, around = stack[-1] if stack else (0, prefix, frozenset(), Region(version))
            marks, is_routed = outer.union(named[prefix]), around.is_routed and prefix not in NOT_ROUTED
            if (region := regions.get((marks, is_routed))) is None:
                records = [*around.records, *named[prefix].values()]
                region = regions[marks, is_routed] = Region(version, records=records, is_routed=is_routed)
            stack.append((first + prefix.num_addresses - 1, prefix, marks, region))
            yield
        while stack:
            close(stack[-1][0])
            stack.pop()
        self.regions += [each for each in regions.values() if each.ranges]
