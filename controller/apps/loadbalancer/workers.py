"""Adds haproxy's and the switches' counters up in the store, since a change starts them from zero."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from baryon.v1.shim_pb2 import ShimReport
from controller.apps.loadbalancer.flows.backends import Vip
from controller.apps.loadbalancer.flows.haproxy import DAEMON, STAMP
from controller.apps.loadbalancer.flows.tables import LISTENER, USERS
from controller.apps.loadbalancer.flows.vips import listen
from controller.apps.loadbalancer.model import Listener, Traffic
from controller.model.shim import Namespace
from controller.pipeline.actions import Drop
from controller.pipeline.flow import Flow
from controller.pipeline.program import Absent, Index
from controller.pipeline.values import ETHERNET_HEADER_BYTES
from controller.store.errors import StoreUnavailable
from controller.workers import FlowCounters, Worker

_RUNNING = Index(Namespace, lambda space: list(space.daemons))
_READ_SECONDS, _READ_FLOWS_SECONDS = 1.0, 5.0
_TOTALS = ("total_connections", "bytes_in", "bytes_out", "request_errors")

# By listener: which haproxy it has, and that one's row for it.
_Readings = dict[str, tuple[str, ShimReport.Status]]


def add_reading(traffic: Traffic, process: str, row: ShimReport.Status) -> Traffic:
    readings = tuple(getattr(row, name) for name in _TOTALS)
    goes_on = process == traffic.process and all(map(int.__ge__, readings, traffic.readings))
    before = traffic.readings if goes_on else (0,) * len(readings)
    totals = {
        name: getattr(traffic, name) + now - then
        for name, now, then in zip(_TOTALS, readings, before, strict=True)
    }
    return replace(
        traffic, active_connections=row.active_connections, process=process, readings=readings, **totals
    )


class TrafficRecorder(Worker):
    async def run(self) -> None:
        recorded: _Readings = {}
        while True:
            await asyncio.sleep(_READ_SECONDS)
            readings = self._read()
            news = {id_: reading for id_, reading in readings.items() if recorded.get(id_) != reading}
            with suppress(StoreUnavailable):  # the next readings include these
                if news:
                    await asyncio.to_thread(self._record, news)
                recorded = readings

    def _read(self) -> _Readings:
        readings: _Readings = {}
        for space in self.view.all(_RUNNING, DAEMON):
            rows = self.window.shims.counters(space)
            process = space.node_id + "".join(row.section for row in rows if row.section.startswith(STAMP))
            readings |= {row.section: (process, row) for row in rows if row.item == "FRONTEND"}
        return readings

    def _record(self, readings: _Readings) -> None:
        with self.store.writing_as_leader() as tx:
            totals = {each.id: Traffic(id=each.id) for each in tx.among(Listener, "id", readings)}
            totals |= {each.id: each for each in tx.among(Traffic, "id", totals)}
            tx.replace({(Traffic, id_): add_reading(each, *readings[id_]) for id_, each in totals.items()})


class FlowTrafficRecorder(Worker):
    """For listeners in flows. What passes while no leader has a reading to start from is left out."""

    async def run(self) -> None:
        started = time.time()
        last: dict[object, FlowCounters] = {}
        while True:
            await asyncio.sleep(_READ_FLOWS_SECONDS)
            counted = list(self._counted())
            readings = await self.window.counters(USERS, (flow for _, flow in counted)) if counted else []
            news: dict[str, Counter[str]] = defaultdict(Counter)
            latest: dict[object, FlowCounters] = {}
            for now in readings:
                listener_id, flow = counted[now.position]
                latest[key := (now.node_id, flow.priority, *flow.match.items())] = now
                packets, size = _growth(last.get(key), now, started)
                way = "bytes_in" if flow.match["arriving"] else "bytes_out"
                news[listener_id][way] += max(0, size - packets * ETHERNET_HEADER_BYTES)
                news[listener_id]["total_connections"] += packets if "ct_mark" in flow.match else 0
            with suppress(StoreUnavailable):  # the next readings include these
                if grown := {id_: counts for id_, counts in news.items() if counts.total()}:
                    await asyncio.to_thread(self._record, grown)
                last, started = latest, min((each.asked_at for each in readings), default=started)

    def _counted(self) -> Iterator[tuple[str, Flow]]:
        for id_ in (each for vip in self.window.every(Vip) for each in vip.listener_ids):
            with suppress(Absent):
                for parcel in listen.function(self.view, self.view.need(Listener, id_)):
                    for flow in (each for each in parcel.items if isinstance(each, Flow)):
                        if flow.table is LISTENER and not isinstance(flow.actions[0], Drop):
                            yield id_, flow

    def _record(self, news: dict[str, Counter[str]]) -> None:
        with self.store.writing_as_leader() as tx:
            totals = {each.id: Traffic(id=each.id) for each in tx.among(Listener, "id", news)}
            totals |= {each.id: each for each in tx.among(Traffic, "id", totals)}
            for id_, traffic in totals.items():
                sums = {name: getattr(traffic, name) + count for name, count in news[id_].items()}
                tx.replace({(Traffic, id_): replace(traffic, **sums)})


def _growth(before: FlowCounters | None, now: FlowCounters, since: float) -> tuple[int, int]:
    """Packets and bytes. A flow that is older than `since` may have been counted already."""
    if before and now.packets >= before.packets:
        return now.packets - before.packets, now.bytes - before.bytes
    return (now.packets, now.bytes) if before or now.answered_at - now.age >= since else (0, 0)
