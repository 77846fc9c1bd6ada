"""What Neutron has yet to hear: statuses, and the DHCP ports that networks need.

Both are the difference from what it last pushed, so nothing is lost when either side restarts.
"""

import asyncio
import heapq
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from controller.apps.neutron.model import LASTING, OLDEST_PUSH_SECONDS, NeutronRecord
from controller.model.declaration import KINDS
from controller.model.derived import MetadataOnly
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.port import FLOATING_OWNER, Port, dhcp_device, is_interface
from controller.model.record import RecordKey
from controller.model.resource import ACTIVE, ERROR
from controller.model.router import Router
from controller.model.shim import Shim
from controller.model.subnet import Subnet
from controller.pipeline.indexes import PORTS_BY_DEVICE, SUBNETS_BY_NETWORK
from controller.settings import Settings
from controller.store.errors import StoreUnavailable
from controller.workers import Worker, WorkerWindow

_WITH_STATUS = ("port", "floatingip", "trunk")
_AT_ONCE = 50
# In `baryon status`. Those that were refused whole come first.
_MOST_TROUBLES = 10
# News that has brought no change is told again after this long.
_REPEAT_SECONDS = 5.0
# A listener that has been silent for this long loses its turn to another.
_TURN_SECONDS = 30.0
_MISSED_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class StatusNews:
    kind: str
    id: str
    # Neutron's revision of the resource, which the status is true of.
    revision: int
    status: str


@dataclass(frozen=True, slots=True)
class News:
    # Only one of Neutron's hosts listens, and resyncs, at a time.
    your_turn: bool
    statuses: list[StatusNews] = field(default_factory=list)
    # By network, the fewest and the most DHCP ports. Each has an address on every subnet with DHCP.
    dhcp_ports: dict[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(slots=True)
class _Due:
    pass_number: int
    # The nodes that its passes changed, until they confirm: a migration's destination, or a subport's node.
    awaited: list[str]
    not_before: float = 0.0


class NeutronNews(Worker):
    @classmethod
    def is_wanted(cls, settings: Settings) -> bool:
        return settings.follow_neutron

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._models = {
            kind.singular: model for model, kind in KINDS.items() if kind.singular in _WITH_STATUS
        }
        self._statuses: dict[str, _Due] = {}
        self._networks: dict[str, _Due] = {}
        # Kept because a record that is deleted can no longer be asked for its network.
        self._network_of: dict[str, str] = {}
        self._troubled: dict[str, NeutronRecord] = {}
        self._listener, self._heard_at, self._complaint = "", time.monotonic(), ""
        self.review_all(NeutronRecord, Network, Subnet, Port)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(3600)
            horizon = time.time() - 2 * OLDEST_PUSH_SECONDS
            deleted = (each for each in self.window.every(NeutronRecord) if each.deleted and not each.lingers)
            old = [each.id for each in deleted if each.read_at < horizon]
            with suppress(StoreUnavailable):
                for first in range(0, len(old), 1000):
                    keys: list[RecordKey] = [(NeutronRecord, id_) for id_ in old[first : first + 1000]]
                    await asyncio.to_thread(self.store.record, dict.fromkeys(keys))

    def review(self, changed: set[RecordKey]) -> None:
        awaited, networks = list(self.window.touched), set[str]()
        for model, id_ in changed:
            if model is NeutronRecord:
                self._troubled.pop(id_, None)
                if (record := self.view.get(NeutronRecord, id_)) and record.trouble:
                    self._troubled[id_] = record
            if (model is NeutronRecord or model in self._models.values()) and self._status_news(id_):
                owed = due.awaited if (due := self._statuses.get(id_)) else []
                nodes = list({*owed, *awaited}) if owed and owed is not awaited else awaited
                self._statuses[id_] = _Due(self.window.pass_number, nodes)
            networks.update(self._networks_concerned((model, id_)))
        if any(model in (Node, Shim) for model, _ in changed):
            networks.update(self.view.records[Network])
        for id_ in networks:
            if self._dhcp_ports(id_) is not None:
                self._networks[id_] = _Due(self.window.pass_number, [])

    def outages(self) -> Iterable[str]:
        if time.monotonic() > self._heard_at + _MISSED_SECONDS:
            yield (
                "Neutron does not ask for news, so no port turns ACTIVE. "
                "Start neutron-periodic-workers, or read its log."
            )
        if self._complaint:
            yield f"Neutron's resync fails: {self._complaint}"
        for each in heapq.nlargest(_MOST_TROUBLES, self._troubled.values(), key=lambda each: each.refusals):
            yield f"{each.kind} {each.id} is not as Neutron has it: {each.trouble}"
        if (more := len(self._troubled) - _MOST_TROUBLES) > 0:
            yield f"{more} more resource(s) are not as Neutron has them. The controller's log names each."

    async def listen(self, listener: str, complaint: str, seconds: float) -> News:
        now = time.monotonic()
        if self._listener not in ("", listener) and now < self._heard_at + _TURN_SECONDS:
            await asyncio.sleep(seconds)
            return News(your_turn=False)
        self._listener, self._heard_at, self._complaint = listener, now, complaint
        await self.window.until(
            lambda: any(self._ready(self._statuses)) or any(self._ready(self._networks)), seconds
        )
        news = News(your_turn=True)
        for id_ in self._take(self._statuses):
            if status := self._status_news(id_):
                news.statuses.append(status)
            else:
                del self._statuses[id_]
        for id_ in self._take(self._networks):
            if (count := self._dhcp_ports(id_)) is not None:
                news.dhcp_ports[id_] = count, self.settings.dhcp_agents_per_network if count else 0
            else:
                del self._networks[id_]
        return news

    def _ready(self, dues: dict[str, _Due]) -> Iterator[str]:
        now, window = time.monotonic(), self.window
        for id_, due in dues.items():
            while due.awaited and (
                window.has_confirmed(due.awaited[-1], due.pass_number)
                or not window.is_responsive(due.awaited[-1])
            ):
                due.awaited.pop()
            if not due.awaited and due.not_before <= now:
                yield id_

    def _take(self, dues: dict[str, _Due]) -> list[str]:
        """They go to the back, so that what Neutron cannot act on holds up nothing else."""
        ids = list(islice(self._ready(dues), _AT_ONCE))
        for id_ in ids:
            dues[id_] = _Due(dues.pop(id_).pass_number, [], time.monotonic() + _REPEAT_SECONDS)
        return ids

    def _status_news(self, id_: str) -> StatusNews | None:
        record = self.view.get(NeutronRecord, id_)
        if record is None or record.deleted or record.kind not in self._models:
            return None
        resource = self.view.get(self._models[record.kind], id_)
        if isinstance(resource, Port) and resource.device_owner == FLOATING_OWNER:  # Neutron gives it none
            return None
        status = getattr(resource, "status", record.status)
        if isinstance(resource, Port) and is_interface(resource) and resource.admin_state_up:
            router = self.view.get(Router, resource.device_id)
            if (
                router and not router.admin_state_up
            ):  # under Neutron's other drivers it is ACTIVE all the same
                status = ACTIVE
        if record.refusals == LASTING:
            status = ERROR
        return None if status == record.status else StatusNews(record.kind, id_, record.revision, status)

    def _networks_concerned(self, key: RecordKey) -> Iterator[str]:
        if key[0] in (Network, MetadataOnly):
            yield key[1]
        elif key[0] in (Subnet, Port):
            if former := self._network_of.pop(key[1], None):
                yield former
            record = self.view.get(*key)
            if isinstance(record, Subnet) or (isinstance(record, Port) and record.serves_dhcp):
                self._network_of[record.id] = record.network_id
                yield record.network_id

    def _dhcp_ports(self, network_id: str) -> int | None:
        """None if the network has just what it needs."""
        view, most = self.view, self.settings.dhcp_agents_per_network
        if not (network := view.get(Network, network_id)):
            return None
        subnets = {each.id for each in view.all(SUBNETS_BY_NETWORK, network_id) if each.enable_dhcp}
        ports = [each for each in view.all(PORTS_BY_DEVICE, dhcp_device(network_id)) if each.serves_dhcp]
        count = min(len(ports), most)
        if not (subnets or view.get(MetadataOnly, network_id)):
            count = 0
        elif count < most:
            nodes = (view.get(Node, shim.node_id) for shim in self.window.every(Shim))
            count = max(
                count, len(list(islice((each for each in nodes if each and reaches(each, network)), most)))
            )
        addressed = all({fixed.subnet_id for fixed in port.fixed_ips} >= subnets for port in ports)
        return None if addressed and len(ports) == count else count
