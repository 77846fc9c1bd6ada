"""Whether traffic that would be lost is flowing: for a moment, the switches count it."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address, summarize_address_range
from itertools import count
from uuid import uuid4

from controller.apps.routing.families import FAMILIES
from controller.debug.what_if.answer import targets_of
from controller.debug.what_if.ends import EndClass, Member, is_service
from controller.debug.what_if.reach import Finding
from controller.debug.what_if.services import Services, Space, runs
from controller.engine.window import Window
from controller.model.port import Port
from controller.model.protocols import NUMBERS
from controller.pipeline.counting import Counted, Counting, audience_of, counting_flow
from controller.pipeline.fields import Masked
from controller.pipeline.program import View
from controller.pipeline.values import port_blocks

_MOST_CONDITIONS = 20_000
# A switch adds what its datapath has passed to the counters only this often.
_COUNTERS_LAG_SECONDS = 0.5
_numbers = count(1)


async def listen(window: Window, findings: Sequence[Finding], seconds: float) -> dict[int, bool]:
    """By position, for those that can be counted."""
    asked: dict[int, Counted] = {}
    room = _MOST_CONDITIONS
    async for position, finding in window.paced(enumerate(findings)):
        if finding.effect.is_lost and (counted := _to_count(window.view, finding)) and counted.size <= room:
            asked[position], room = replace(counted, number=next(_numbers) % 2**32), room - counted.size
    if not (asked and seconds):
        return {}
    counting = Counting(id=str(uuid4()), kinds=tuple(asked.values()))
    window.tell({(Counting, counting.id): counting})
    try:
        await window.converge()
        await asyncio.sleep(max(seconds, _COUNTERS_LAG_SECONDS))
        flowing: dict[int, bool] = {}
        for filtered in (True, False):
            own = [position for position, each in asked.items() if each.filtered == filtered]
            flows = [counting_flow(asked[position]) for position in own]
            for counters in await window.counters(audience_of(counting, filtered), flows):
                position = own[counters.position]
                flowing[position] = flowing.get(position, False) or counters.packets > 0
        return flowing
    finally:
        window.tell({(Counting, counting.id): None})


def _to_count(view: View, finding: Finding) -> Counted | None:
    """At the end with the fewer ports, where it can be told from other traffic."""
    source, targets, version = finding.source, targets_of(finding), finding.source.version
    senders, receivers = (
        [port for each in members if (port := view.get(Port, each.port_id))]
        for members in (source.members, targets)
    )
    places = []
    if senders and senders[0].filtered:
        places.append((senders, False, _addresses(finding.target, targets), finding.services))
    # A client's own node may balance, and then nothing reaches a load balancer's port.
    if (
        receivers
        and finding.arriving
        and not finding.target.region
        and not (senders and is_service(receivers[0]))
    ):
        places.append((receivers, True, _addresses(source, source.members), finding.arriving))
    if not places:
        return None
    ports, ingress, peers, services = min(places, key=lambda place: len(place[0]))
    return Counted(
        port_ids=tuple(each.id for each in ports),
        filtered=ports[0].filtered,
        ingress=ingress,
        version=version,
        peers=tuple(peers),
        services=tuple(_conditions(services, version)),
    )


def _addresses(ends: EndClass, members: Sequence[Member]) -> Iterator[str]:
    if ends.region is None:
        yield from (each.prefix or each.address for each in members)
        return
    kind = IPv4Address if ends.version == 4 else IPv6Address
    for first, last in ends.region.ranges:
        yield from map(str, summarize_address_range(kind(first), kind(last)))


def _conditions(services: Services, version: int) -> Iterator[tuple[Masked, Masked]]:
    """Each has a protocol and a port."""
    any_port = Masked(0, 0)
    for space, numbers in services.items():
        if space is Space.PING:
            yield Masked(FAMILIES[version].icmp, 0xFF), any_port
            continue
        for block in (each for run in runs(numbers) for each in port_blocks(*run)):
            if space is Space.OTHER:
                yield Masked(block.value, block.mask & 0xFF), any_port
            else:
                yield Masked(NUMBERS[space.value], 0xFF), block
