"""/metrics: what was counted as it happened, and what is read from the engine and the switches now."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from controller.debug.cloud_metrics import certificate_metric, cloud_metrics
from controller.debug.drops import read_drops
from controller.debug.supplies import Certificate, node_certificates, own_certificates
from controller.engine.window import Window
from controller.model.errors import Unavailable
from controller.pipeline.drops import DropReason, every_reason
from controller.settings import Settings

# However many scrape it, the switches are asked no more often than this.
_FRESH_SECONDS = 1.0
# A switch that hangs must not fail the scrape that would show it. Late drops go into the next.
_PATIENCE_SECONDS = 2.0
# The cloud's metrics look at every port, and may take this share of the event loop's time.
_SHARE = 0.02
# What other tasks do in its pauses is measured with it.
_STALEST_SECONDS = 30.0


class _Listed:
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self.collect = lambda: metrics


def process_exposition(settings: Settings, nodes: Iterable[Certificate] = ()) -> bytes:
    """What any process has, with or without an engine."""
    certificates = certificate_metric([*own_certificates(settings.tls), *nodes])
    return generate_latest() + generate_latest(_Listed([certificates]))


class Gauges:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._reading: asyncio.Task[None] | None = None
        self._read_at = self._cloud_due_at = 0.0
        self._cloud: list[Metric] = []
        self._scanning = asyncio.Lock()
        # A flow's counter goes with the flow, and a total must not fall.
        self._seen: dict[tuple[str, str, bytes], int] = {}
        self._drops = Counter[DropReason]()

    async def exposition(self) -> bytes:
        if not self._reading and time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._reading = asyncio.create_task(self._read())
        if self._reading:
            await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        window = self._window
        async with self._scanning:
            if window.leads and (began := time.monotonic()) >= self._cloud_due_at:
                used = time.thread_time()
                self._cloud = await cloud_metrics(window, window.status())
                self._cloud_due_at = began + min((time.thread_time() - used) / _SHARE, _STALEST_SECONDS)
        return process_exposition(window.settings, node_certificates(window)) + generate_latest(self)

    async def _read(self) -> None:
        try:
            with suppress(Unavailable):
                self._window.require_loaded()
                await self._add_drops()
        finally:
            self._reading, self._read_at = None, time.monotonic()

    async def _add_drops(self) -> None:
        readings, silent = await read_drops(self._window)
        seen = self._seen
        self._seen = {flow: count for flow, count in seen.items() if flow[0] in silent}
        for each in readings:
            flow = each.node, each.role, each.key
            before, self._seen[flow] = seen.get(flow, 0), each.packets
            self._drops[each.reason] += each.packets - before if each.packets >= before else each.packets

    def collect(self) -> Iterator[Metric]:
        status, (calls, seconds) = self._window.status(), self._window.figures
        for kind, unit, field, meaning in (
            (GaugeMetricFamily, "node", "flows", "Flows that the node should hold"),
            (GaugeMetricFamily, "node", "lag_seconds", "Age of the oldest change that it has not confirmed"),
            (GaugeMetricFamily, "node", "connected", "Whether all its bridges are connected"),
            (GaugeMetricFamily, "worker", "healthy", "Whether it has no problem to show"),
            (CounterMetricFamily, "worker", "failures", "Times that it raised, and was replaced"),
        ):
            values = {each.name: getattr(each, field) for each in getattr(status, f"{unit}s")}
            yield _family(kind, f"{unit}_{field}", meaning, unit, values)
        yield _family(CounterMetricFamily, "app_calls", "Times that an app or rule was run", "app", calls)
        yield _family(CounterMetricFamily, "app_seconds", "Time spent on an app or rule", "app", seconds)
        drops = {reason.name.lower(): self._drops[reason] for reason in every_reason()}
        yield _family(CounterMetricFamily, "drops", "Packets that the switches dropped", "reason", drops)
        leads = status.role == "leader"
        yield GaugeMetricFamily("baryon_leader", "Whether this controller leads", leads)
        yield from self._cloud if leads else ()


def _family(
    kind: type[GaugeMetricFamily | CounterMetricFamily],
    name: str,
    meaning: str,
    label: str,
    values: Mapping[str, float],
) -> Metric:
    family = kind(f"baryon_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
