"""Reads the nodes' counters, and serves the totals in /metrics."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from pydantic import Field

from baryon_plugins.metering.adding import add_up, is_news
from baryon_plugins.metering.flows import PLUGIN, counter
from baryon_plugins.metering.model import DIRECTIONS, MeteringLabel, Reading, Total, total_id
from controller.pipeline.audience import users_of
from controller.settings import PluginSettings
from controller.store.errors import StoreUnavailable
from controller.workers import Worker


class MeteringSettings(PluginSettings):
    section = PLUGIN
    interval: float = Field(default=5, ge=0.1, le=3600)
    """Seconds between readings of each node's counters."""


class Poller(Worker):
    async def run(self) -> None:
        interval = self.settings.of(MeteringSettings).interval
        while True:
            await asyncio.sleep(interval)
            if news := await self._read():
                with suppress(StoreUnavailable):  # the next readings include these
                    await asyncio.to_thread(self._store, news)

    def collect(self) -> Iterator[Metric]:
        for unit in ("packets", "bytes"):
            family = CounterMetricFamily(
                f"baryon_metering_{unit}",
                f"The {unit} that a metering label has counted",
                labels=["label_id", "name", "project_id", "direction"],
            )
            for label in self.window.every(MeteringLabel):
                for direction in DIRECTIONS:
                    total = self.view.get(Total, total_id(label.id, direction))
                    family.add_metric(
                        [label.id, label.name, label.project_id, direction], getattr(total, unit, 0)
                    )
            yield family

    async def _read(self) -> list[Reading]:
        counted = [(label, way) for label in self.window.every(MeteringLabel) for way in DIRECTIONS]
        readings = []
        for each in await self.window.counters(users_of(PLUGIN), starmap(counter, counted)):
            (label, direction), values = counted[each.position], each._asdict()
            del values["position"]
            id_ = f"{total_id(label.id, direction)}/{each.node_id}"
            readings.append(Reading(id=id_, label_id=label.id, direction=direction, **values))
        return [each for each in readings if is_news(self.view.get(Reading, each.id), each)]

    def _store(self, readings: list[Reading]) -> None:
        with self.store.writing_as_leader() as tx:
            add_up(tx, readings)
