"""Which pairs and packets need a trace, when every change is known to concern only some."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from controller.debug.trace.traffic import CLIENT_PORT
from controller.debug.what_if.changes import Change
from controller.debug.what_if.ends import EndClass, is_service
from controller.debug.what_if.scope import Scope
from controller.debug.what_if.services import Services, Space
from controller.debug.what_if.worlds import Worlds
from controller.model.judged import Concern, Judged
from controller.model.port import Port
from controller.model.protocols import ANY_PROTOCOL, ICMP_PROTOCOLS
from controller.model.record import Record
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.pipeline.values import TCP, UDP


class Focus:
    def __init__(
        self, worlds: Worlds, scope: Scope, changes: Sequence[Change], judged: Mapping[type[Record], Judged]
    ) -> None:
        ports = scope.every_version(Port)
        self._services = {each.id for each in ports if is_service(each)}
        hops = {route.nexthop for each in scope.every_version(Router) for route in each.routes}
        for subnet in scope.every_version(Subnet):
            hops |= {subnet.gateway_ip, *(route.nexthop for route in subnet.host_routes)}
        # These get packets that are not for their own addresses.
        on_the_way = {
            each.id
            for each in ports
            if each.allowed_address_pairs or any(fixed.ip_address in hops for fixed in each.fixed_ips)
        }
        self._concerns: set[Concern] = set()
        for versions in (each for change in changes for each in _at_stake(worlds, change, judged)):
            for world, record in zip(worlds, versions, strict=True):
                if record:
                    known = judged.get(type(record))
                    concern = known.concerns(world.view, record, ports) if known else Concern()
                    is_wider = concern.port_ids and not on_the_way.isdisjoint(concern.port_ids)
                    self._concerns.add(replace(concern, port_ids=None) if is_wider else concern)

    def between(self, source: EndClass, target: EndClass) -> Services:
        ends, version = (source.members[0].port_id, target.members[0].port_id), source.version
        # A forwarding or a load balancer may lead to any port, and under another number.
        is_indirect = ends[1] in self._services or not (ends[1] or target.region)
        wanted = dict.fromkeys(Space, 0)
        for concern in self._concerns:
            # A proxy may call its members by the other IP version.
            is_other_version = concern.version not in (None, version) and not (is_indirect and self._services)
            if is_other_version or concern.port_ids == frozenset():
                continue
            if is_indirect or concern.port_ids is None or not concern.port_ids.isdisjoint(ends):
                for space in Space:
                    wanted[space] |= _numbers(concern, space, is_indirect) & space.whole(version)
        return wanted


def _at_stake(
    worlds: Worlds, change: Change, judged: Mapping[type[Record], Judged]
) -> list[Sequence[Record | None]]:
    """Each as it is, and as it would be."""
    known = judged.get(type(change.record))
    keys = known.comes_down_to(change.old, change.new) if known and change.old and change.new else None
    if keys is None:
        return [(change.old, change.new)]
    return [[world.view.get(*key) for world in worlds] for key in keys]


def _numbers(concern: Concern, space: Space, is_indirect: bool) -> int:
    protocol, (low, high) = concern.protocol, concern.ports
    if protocol == ANY_PROTOCOL:
        return -1
    if space is Space.PING:
        return protocol in ICMP_PROTOCOLS
    if space is Space.OTHER:
        return 1 << protocol
    if protocol != (TCP if space is Space.TCP else UDP):
        return 0
    # Without state, a rule for the client's port decides on every reply.
    return -1 if is_indirect or low <= CLIENT_PORT <= high else (1 << high + 1) - (1 << low)
