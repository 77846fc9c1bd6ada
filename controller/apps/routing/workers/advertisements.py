"""What each interface has told guests of IPv6, so that any leader can take back what no longer holds."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from itertools import islice

from controller.apps.routing.model import Advertisement, Withdrawal
from controller.apps.routing.workers import frames
from controller.apps.routing.workers.frames import PREFIX_PREFERRED, PREFIX_VALID, Prefix
from controller.model.delegation import PrefixLease
from controller.model.network import Network
from controller.model.record import Record, RecordKey
from controller.model.router_port import Role, RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.addresses import link_local
from controller.pipeline.indexes import PORTS_BY_NETWORK, SUBNETS_BY_NETWORK
from controller.pipeline.program import Index
from controller.retry import Backoff
from controller.store.errors import StoreUnavailable
from controller.workers import WorkerWindow

# An advertisement must fit in one frame.
_MOST_WITHDRAWN = 12
_A_WRITE = 1000
_LEASES = Index(PrefixLease, lambda lease: [] if lease.releasing else [lease.subnet_id])


class Advertisements:
    def __init__(self, window: WorkerWindow) -> None:
        self._view, self._store = window.view, window.store
        self.told = {each.id: each for each in window.every(Advertisement)}
        self._unsaved: dict[RecordKey, Record | None] = {}
        self._has_unsaved = asyncio.Event()

    async def keep_stored(self) -> None:
        backoff = Backoff("Routers' advertisements wait for the database")
        while await self._has_unsaved.wait():
            self._has_unsaved.clear()
            while part := {key: self._unsaved.pop(key) for key in list(islice(self._unsaved, _A_WRITE))}:
                await backoff.retry(partial(asyncio.to_thread, self._write, part), StoreUnavailable)

    def _write(self, records: Mapping[RecordKey, Record | None]) -> None:
        with self._store.writing_as_leader() as tx:
            tx.replace(records)

    def sender(self, port_id: str) -> RouterPort | None:
        """The port that guests know, which may have gone since."""
        told = self.told.get(port_id)
        if not (told and (network := self._view.get(Network, told.network_id))):
            return None
        return RouterPort(
            id=port_id,
            role=Role.INTERFACE,
            key=0,
            router_id="",
            router_key=0,
            network_id=network.id,
            network_key=network.key,
            mtu=network.mtu,
            mac_address=told.mac_address,
            addresses=(),
        )

    def forget(self, port_id: str) -> None:
        if self.told.pop(port_id, None):
            self._save(port_id, None)

    def frame(self, port_id: str, to: str) -> bytes | None:
        """Only for subnets with an `ipv6_ra_mode`. Without one, advertising is another router's job."""
        live = self._view.get(RouterPort, port_id)
        subnets = self._subnets(live) if live else []
        if (port := live if subnets else self.sender(port_id)) is None:
            return None
        withdrawn = self._update(port, _offers(subnets))
        # Guests may go on using a subnet among themselves, unless its prefix is upstream's.
        siblings = self._view.all(SUBNETS_BY_NETWORK, port.network_id)
        existing = {subnet.cidr: subnet for subnet in siblings if not subnet.delegated}
        prefixes = [*map(self._prefix, subnets)] + [
            Prefix(cidr, existing[cidr].autoconfigured, PREFIX_VALID, 0)
            if cidr in existing
            else Prefix(cidr, True, 0, 0)
            for cidr in withdrawn
            if "/" in cidr
        ]
        servers = [[each for each in items if "/" not in each] for items in (_offers(subnets), withdrawn)]
        modes, mac = {subnet.ipv6_ra_mode for subnet in subnets}, port.mac_address
        return frames.router_advertisement((mac, to), link_local(mac), port.mtu, modes, prefixes, *servers)

    def _prefix(self, subnet: Subnet) -> Prefix:
        """A delegated one lasts no longer than its lease, even if no controller is there to say so."""
        valid, preferred, now = PREFIX_VALID, PREFIX_PREFERRED, time.time()
        for lease in self._view.all(_LEASES, subnet.id) if subnet.delegated else ():
            valid = min(valid, max(int(lease.valid_until - now), 0))
            preferred = min(preferred, max(int(lease.preferred_until - now), 0))
        return Prefix(subnet.cidr, subnet.autoconfigured, valid, preferred)

    def _subnets(self, port: RouterPort) -> list[Subnet]:
        found = (self._view.get(Subnet, address.subnet_id) for address in port.addresses)
        return [subnet for subnet in found if subnet and subnet.ipv6_ra_mode and port.role is Role.INTERFACE]

    def _update(self, port: RouterPort, offers: list[str]) -> list[str]:
        """Returns what it has offered lately, and no router on the network still does."""
        old, now = self.told.get(port.id), time.time()
        earlier = (*old.withdrawals, *(Withdrawal(each, now) for each in old.offers)) if old else ()
        former = [
            each for each in earlier if each.offer not in offers and now - each.since < PREFIX_PREFERRED
        ]
        new = Advertisement(
            id=port.id,
            network_id=port.network_id,
            mac_address=port.mac_address,
            offers=tuple(offers),
            withdrawals=tuple(former[-_MOST_WITHDRAWN:]),
        )
        if new != old:
            self.told[port.id] = new
            self._save(port.id, new)
        ports = self._view.all(PORTS_BY_NETWORK, (port.network_id, Role.INTERFACE)) if former else []
        by_others = _offers([subnet for each in ports for subnet in self._subnets(each)])
        return [each.offer for each in new.withdrawals if each.offer not in by_others]

    def _save(self, port_id: str, told: Advertisement | None) -> None:
        self._unsaved[Advertisement, port_id] = told
        self._has_unsaved.set()


def _offers(subnets: list[Subnet]) -> list[str]:
    servers = (each for subnet in subnets for each in subnet.dns_nameservers if ":" in each)
    return [*dict.fromkeys(servers), *(subnet.cidr for subnet in subnets)]
