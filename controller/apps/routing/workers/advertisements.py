"""What each interface has told guests of IPv6, so that it can take back what no longer holds."""

import time
from dataclasses import dataclass, field

from controller.apps.routing.workers import frames
from controller.apps.routing.workers.frames import PREFIX_PREFERRED, PREFIX_VALID, Prefix
from controller.model.router_port import Role, RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.indexes import PORTS_BY_NETWORK, SUBNETS_BY_NETWORK
from controller.pipeline.program import View

# An advertisement must fit in one frame.
_MOST_WITHDRAWN = 12


@dataclass(slots=True)
class _Told:
    # As it was when it last had something to offer.
    port: RouterPort
    # When each prefix and name server was last offered.
    offered_at: dict[str, float] = field(default_factory=dict)


class Advertisements:
    def __init__(self, view: View) -> None:
        self._view = view
        self._told: dict[str, _Told] = {}

    def sender(self, port_id: str) -> RouterPort | None:
        """The port that guests know, which may have gone since."""
        return self._told[port_id].port if port_id in self._told else None

    def forget(self, port_id: str) -> None:
        self._told.pop(port_id, None)

    def frame(self, port_id: str, to: str) -> bytes | None:
        """Only for subnets with an `ipv6_ra_mode`. Without one, advertising is another router's job."""
        port = self._view.get(RouterPort, port_id)
        subnets = self._subnets(port) if port else []
        if port and subnets:
            self._told.setdefault(port_id, _Told(port)).port = port
        if (told := self._told.get(port_id)) is None:
            return None
        port, withdrawn = told.port, self._update(told, _offers(subnets))
        # Guests may go on using a subnet among themselves.
        existing = {subnet.cidr: subnet for subnet in self._view.all(SUBNETS_BY_NETWORK, port.network_id)}
        prefixes = [
            Prefix(each.cidr, each.autoconfigured, PREFIX_VALID, PREFIX_PREFERRED) for each in subnets
        ] + [
            Prefix(cidr, existing[cidr].autoconfigured, PREFIX_VALID, 0)
            if cidr in existing
            else Prefix(cidr, True, 0, 0)
            for cidr in withdrawn
            if "/" in cidr
        ]
        servers = [[each for each in items if "/" not in each] for items in (_offers(subnets), withdrawn)]
        modes = {subnet.ipv6_ra_mode for subnet in subnets}
        macs = port.mac_address, to
        return frames.router_advertisement(macs, port.link_local or "", port.mtu, modes, prefixes, *servers)

    def _subnets(self, port: RouterPort) -> list[Subnet]:
        found = (self._view.get(Subnet, address.subnet_id) for address in port.addresses)
        return [subnet for subnet in found if subnet and subnet.ipv6_ra_mode and port.role is Role.INTERFACE]

    def _update(self, told: _Told, offers: list[str]) -> list[str]:
        """Returns what it has offered lately, and no router on the network still does."""
        now = time.monotonic()
        former = [
            each for each, at in told.offered_at.items() if each not in offers and now - at < PREFIX_PREFERRED
        ][-_MOST_WITHDRAWN:]
        told.offered_at = {each: told.offered_at[each] for each in former} | dict.fromkeys(offers, now)
        ports = self._view.all(PORTS_BY_NETWORK, (told.port.network_id, Role.INTERFACE)) if former else []
        by_others = _offers([subnet for port in ports for subnet in self._subnets(port)])
        return [each for each in former if each not in by_others]


def _offers(subnets: list[Subnet]) -> list[str]:
    servers = (each for subnet in subnets for each in subnet.dns_nameservers if ":" in each)
    return [*dict.fromkeys(servers), *(subnet.cidr for subnet in subnets)]
