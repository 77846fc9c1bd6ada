"""/metrics: what was counted as it happened, and what is read from the engine and the switches now."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from controller.debug.drops import read_drops
from controller.engine.window import Window
from controller.model.errors import Unavailable
from controller.pipeline.drops import DropReason, every_reason

# However many scrape it, the switches are asked no more often than this.
_FRESH_SECONDS = 1.0


class Gauges:
    def __init__(self, window: Window) -> None:
        self._window, self._reading = window, asyncio.Lock()
        self._read_at = 0.0
        # A flow's counter goes with the flow, and a total must not fall.
        self._seen: dict[tuple[str, str, bytes], int] = {}
        self._drops = Counter[DropReason]()

    async def exposition(self) -> bytes:
        async with self._reading:
            if time.monotonic() - self._read_at > _FRESH_SECONDS:
                with suppress(Unavailable):
                    self._window.require_loaded()
                    await self._add_drops()
                self._read_at = time.monotonic()
        return generate_latest() + generate_latest(self)

    async def _add_drops(self) -> None:
        readings, silent = await read_drops(self._window)
        seen = self._seen
        self._seen = {flow: count for flow, count in seen.items() if flow[0] in silent}
        for each in readings:
            flow = each.node, each.role, each.key
            before, self._seen[flow] = seen.get(flow, 0), each.packets
            self._drops[each.reason] += each.packets - before if each.packets >= before else each.packets

    def collect(self) -> Iterator[Metric]:
        status = self._window.status()
        nodes = status.nodes
        healthy = GaugeMetricFamily("baryon_worker_healthy", "Whether it has no problem", labels=["worker"])
        failures = CounterMetricFamily("baryon_worker_failures", "Times that it raised", labels=["worker"])
        for worker in status.workers:
            healthy.add_metric([worker.name], worker.healthy)
            failures.add_metric([worker.name], worker.failures)
        yield from (healthy, failures)
        for name, field, meaning in (
            ("baryon_node_flows", "flows", "Flows that the node should hold"),
            ("baryon_node_lag_seconds", "lag_seconds", "Age of the oldest change that it has not confirmed"),
            ("baryon_node_connected", "connected", "Whether all its bridges are connected"),
        ):
            gauge = GaugeMetricFamily(name, meaning, labels=["node"])
            for node in nodes:
                gauge.add_metric([node.name], getattr(node, field))
            yield gauge
        drops = CounterMetricFamily("baryon_drops", "Packets that the switches dropped", labels=["reason"])
        for reason in every_reason():
            drops.add_metric([reason.name.lower()], self._drops[reason])
        yield drops
