"""Adds haproxy's counters up in the store, since each reload and each move starts them from zero."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from baryon.v1.shim_pb2 import ShimReport
from controller.apps.loadbalancer.flows.haproxy import DAEMON, STAMP
from controller.apps.loadbalancer.model import Listener, Traffic
from controller.model.shim import Namespace
from controller.pipeline.program import Index
from controller.store.errors import StoreUnavailable
from controller.workers import Worker

_RUNNING = Index(Namespace, lambda space: list(space.daemons))
_READ_SECONDS = 1.0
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
