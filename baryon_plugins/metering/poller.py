"""Reads the nodes' counters, and serves the totals in /metrics."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily
from pydantic import Field

from baryon_plugins.metering.adding import add_up, is_news
from baryon_plugins.metering.flows import COUNT, PLUGIN, counter
from baryon_plugins.metering.model import DIRECTIONS, MeteringLabel, Reading, Total, total_id
from controller.model.node import Node
from controller.pipeline.audience import users_of
from controller.settings import PluginSettings
from controller.southbound.openflow import decoder, messages
from controller.southbound.openflow.encoder import encode_key, in_our_order
from controller.store.store import StoreUnavailable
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
            await self.window.settled()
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
        counting = self.engine.plan_loop.planner.distribution.members(users_of(PLUGIN))
        nodes = [self.view.need(Node, node_id) for node_id in counting]
        counters = {
            encode_key(counter(label, direction)): (label.id, direction)
            async for label in self.window.in_slices(self.window.every(MeteringLabel))
            for direction in DIRECTIONS
        }
        readings, _ = await self.window.from_each(nodes, partial(self._read_node, counters))
        return [each for each in readings if is_news(self.view.get(Reading, each.id), each)]

    async def _read_node(self, counters: dict[bytes, tuple[str, str]], node: Node) -> list[Reading]:
        link, asked_at = self.window.links(node)[COUNT.bridge], time.time()
        dump = await self.window.ask(node, link.dump_table(COUNT.number))
        answered_at, readings = time.time(), []
        async for flow in self.window.in_slices(messages.dumped_flows(dump)):
            if whose := counters.get(in_our_order(flow.key)):
                packets, size = decoder.read_counters(flow.statistics)
                readings.append(
                    Reading(
                        id=f"{total_id(*whose)}/{node.id}",
                        label_id=whose[0],
                        direction=whose[1],
                        node_id=node.id,
                        packets=packets,
                        bytes=size,
                        age=decoder.read_age(flow.statistics),
                        asked_at=asked_at,
                        answered_at=answered_at,
                    )
                )
        return readings

    def _store(self, readings: list[Reading]) -> None:
        with self.store.writing_as_leader() as tx:
            add_up(tx, readings)
