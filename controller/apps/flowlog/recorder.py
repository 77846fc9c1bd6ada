"""Turns copies into entries, stores them once a second, and counts what it leaves out."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily

from controller.apps.flowlog import storage
from controller.apps.flowlog.entries import FlowLogEntry, make_entry
from controller.apps.flowlog.flows import TAP_EVENTS, Logged, meter_owner
from controller.apps.flowlog.model import LEFT_OUT, Log
from controller.debug.copies import MeterWatch
from controller.debug.names import Names
from controller.model.placement import Lease
from controller.model.port import Port
from controller.model.resource import timestamp
from controller.pipeline.audience import Pool, lease_id
from controller.pipeline.packet_ins import PacketIn
from controller.services.caller import Caller
from controller.store.errors import StoreUnavailable
from controller.workers import Worker, WorkerWindow

_BATCH_SECONDS = 1.0
_EXPIRY_SECONDS = 3600
# For one batch: the copies that are read for each project and event, and the entries of all projects.
COPIES_A_PROJECT, ENTRIES_IN_ALL = 250, 2000
_EVENTS = {int(number): name for name, number in TAP_EVENTS.items()}


@dataclass
class _Batch:
    # By project and event.
    copies: Counter[tuple[str, str]] = field(default_factory=Counter)
    # By project: each entry's packets.
    entries: dict[str, Counter[FlowLogEntry]] = field(default_factory=lambda: defaultdict(Counter))
    times: dict[FlowLogEntry, str] = field(default_factory=dict)


def fair_shares(demands: Mapping[str, int], room: int) -> dict[str, int]:
    """What the modest leave goes to the others."""
    shares = {}
    for place, (name, demand) in enumerate(sorted(demands.items(), key=lambda each: each[1])):
        shares[name] = min(demand, room // (len(demands) - place))
        room -= shares[name]
    return shares


class Recorder(Worker):
    answers = tuple(Logged)

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._names = Names(self.view, window.plugins.registry)
        self._batch, self._has_news = _Batch(), asyncio.Event()
        # By lease, each with its project.
        self._meters: dict[str, tuple[MeterWatch, str]] = {}
        # By project: what is yet to be said to be left out, and the entries since the last trim.
        self._left_out, self._untrimmed = Counter[str](), Counter[str]()
        self._totals = Counter[tuple[str, str]]()

    def answer(self, packet: PacketIn, project_id: str) -> None:
        if (port := self._names.by_key(Port, packet["guest"])) is None:
            return
        batch, event, project_id = self._batch, _EVENTS[packet["tap_event"]], port.project_id
        self._has_news.set()
        if lease := self.view.get(
            Lease, lease_id(packet.node_id, Pool.METER, meter_owner(project_id, event))
        ):
            self._watch(lease, project_id).note_arrival()
        batch.copies[project_id, event] += 1
        if batch.copies[project_id, event] > COPIES_A_PROJECT:
            self._left_out[project_id] += 1
            return
        names = Names(self.view, self.window.plugins.registry, Caller(project_id, frozenset({"reader"})))
        if entry := make_entry(names, packet, port, event):
            batch.entries[project_id][entry] += 1
            batch.times.setdefault(entry, timestamp())

    async def run(self) -> None:
        await self.window.until(lambda: self.window.pass_number)
        # Earlier leaders have counted what these meters stopped.
        for lease in self.window.every(Lease) if self.view.records[Log] else ():
            project_id, found, _ = lease.owner.rpartition(meter_owner("", ""))
            if found:
                self._meters[lease.id] = MeterWatch(self.window, lease, from_now=True), project_id
                self._has_news.set()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._read_meters())
            tasks.create_task(self._expire())
            while True:
                await self._has_news.wait()
                await asyncio.sleep(_BATCH_SECONDS)
                if not any(watch.is_due for watch, _ in self._meters.values()):
                    self._has_news.clear()
                await self._store_batch()

    def collect(self) -> Iterator[Metric]:
        family = CounterMetricFamily(
            "baryon_flow_log_packets",
            "The packets that flow logs have recorded or left out",
            labels=["project_id", "event"],
        )
        for labels, packets in self._totals.items():
            family.add_metric(labels, packets)
        yield family

    def _watch(self, lease: Lease, project_id: str) -> MeterWatch:
        if lease.id not in self._meters or self._meters[lease.id][0].lease.number != lease.number:
            self._meters[lease.id] = MeterWatch(self.window, lease, from_now=False), project_id
        return self._meters[lease.id][0]

    async def _read_meters(self) -> None:
        """Only those in use, and apart from the batches, which a silent node must not hold up."""

        async def read(watch: MeterWatch, project_id: str) -> None:
            if packets := await watch.read():
                self._left_out[project_id] += packets
                self._has_news.set()

        while True:
            await self._has_news.wait()
            self._meters = {id_: each for id_, each in self._meters.items() if self.view.get(Lease, id_)}
            await asyncio.gather(*(read(*each) for each in self._meters.values() if each[0].is_due))
            await asyncio.sleep(_BATCH_SECONDS)

    async def _store_batch(self) -> None:
        batch, self._batch, entries = self._batch, _Batch(), []
        left_out, self._left_out = self._left_out, Counter()
        shares = fair_shares({project: len(own) for project, own in batch.entries.items()}, ENTRIES_IN_ALL)
        for project_id, own in batch.entries.items():
            for place, (entry, packets) in enumerate(own.items()):
                if place < shares[project_id]:
                    entries.append(replace(entry, packets=packets, time=batch.times[entry]))
                else:
                    left_out[project_id] += packets
        for project_id, packets in left_out.items():
            entries.append(
                FlowLogEntry(project_id=project_id, event=LEFT_OUT, packets=packets, time=timestamp())
            )
        if not entries:
            return
        try:
            await asyncio.to_thread(self._write, entries)
        except StoreUnavailable:
            for entry in entries:
                self._left_out[entry.project_id] += entry.packets
            self._has_news.set()
        else:
            for entry in entries:
                self._totals[entry.project_id, entry.event] += entry.packets

    def _write(self, entries: list[FlowLogEntry]) -> None:
        """Trimming reads all that a project has, so it waits for a tenth more."""
        most, added = self.settings.flow_log_entries, Counter(each.project_id for each in entries)
        with self.store.writing_as_leader() as tx:
            storage.append(tx, entries)
            for project_id, count in added.items():
                untrimmed = self._untrimmed.get(project_id, most) + count
                if untrimmed > most // 10:
                    storage.keep_newest(tx, project_id, most)
                    untrimmed = 0
                self._untrimmed[project_id] = untrimmed

    async def _expire(self) -> None:
        def delete_some() -> bool:
            with self.store.reading() as tx:
                ids = storage.expired(tx, self.settings.flow_log_days)
            if ids:
                with self.store.writing_as_leader() as tx:
                    storage.delete_up_to(tx, ids[-1])
            return bool(ids)

        while True:
            with suppress(StoreUnavailable):
                while await asyncio.to_thread(delete_some):
                    await asyncio.sleep(_BATCH_SECONDS / 10)
            await asyncio.sleep(_EXPIRY_SECONDS)
