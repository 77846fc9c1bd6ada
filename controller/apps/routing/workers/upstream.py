"""Finds the gateway nodes that do not hear an external network's upstream routers."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from controller.apps.routing.flows.ports import node_mac
from controller.apps.routing.flows.upstream import counting_flow
from controller.apps.routing.workers import frames
from controller.model.gateway import UpstreamSilence, UpstreamWatch
from controller.model.network import Network
from controller.pipeline import tables as t
from controller.pipeline.addresses import link_local
from controller.pipeline.audience import node
from controller.workers import Worker, WorkerWindow

log = logging.getLogger(__name__)

PROBE_SECONDS, MISSED_PROBES = 1.0, 5


@dataclass(slots=True)
class UpstreamJudge:
    """For one network. A node is to blame only for the probes that it missed while another was answered."""

    behind: dict[str, int] = field(default_factory=dict)
    # None until the first answer: some routers answer no probe at all.
    unanswered_rounds: int | None = None

    def take(self, answered: Mapping[str, bool]) -> tuple[frozenset[str], bool]:
        """One round, of the nodes that could be asked. Gives those that are cut off, and whether all are."""
        if any(answered.values()):
            self.unanswered_rounds = 0
            self.behind |= {
                each: 0 if heard else self.behind.get(each, 0) + 1 for each, heard in answered.items()
            }
        elif answered and self.unanswered_rounds is not None:
            self.unanswered_rounds += 1
            self.behind = {each: count for each, count in self.behind.items() if count >= MISSED_PROBES}
        cut_off = frozenset(each for each, count in self.behind.items() if count >= MISSED_PROBES)
        return cut_off, (self.unanswered_rounds or 0) >= MISSED_PROBES


class UpstreamMonitor(Worker):
    """It reads flows' counters, so no flood of packet-ins can hide an answer."""

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._judges: dict[str, UpstreamJudge] = defaultdict(UpstreamJudge)
        # By node and network, the count of answers when the last probe was sent.
        self._counts: dict[str, dict[str, int]] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS)
            watches = self.window.every(UpstreamWatch)
            by_node: dict[str, list[UpstreamWatch]] = defaultdict(list)
            for watch in watches:
                for node_id in filter(self.window.is_responsive, watch.node_ids):
                    by_node[node_id].append(watch)
            counts = await asyncio.gather(*map(self._count_and_probe, by_node, by_node.values()))
            before, self._counts = self._counts, dict(zip(by_node, counts, strict=True))
            for watch in watches:
                self._judge(watch, before)
            for network_id in {*self._judges, *self.view.records[UpstreamSilence]} - {
                each.id for each in watches
            }:
                self._judges.pop(network_id, None)
                self.window.tell({(UpstreamSilence, network_id): None})

    async def _count_and_probe(self, node_id: str, watches: list[UpstreamWatch]) -> dict[str, int]:
        watched = [(each, network) for each in watches if (network := self.view.get(Network, each.id))]
        counts, mac = {}, node_mac(node_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                found = await self.window.counters(
                    node(node_id), (counting_flow(each) for _, each in watched)
                )
            for each in found:
                watch, network = watched[each.position]
                counts[network.id] = each.packets
                for address in watch.addresses:
                    # A standby has no address there, so it asks as a host does that is about to take one.
                    frame = frames.solicitation(
                        mac, link_local(mac) if ":" in address else "0.0.0.0", address
                    )
                    self.window.send(node_id, frame, t.UPLINK, {"network": network.key})
        return counts

    def _judge(self, watch: UpstreamWatch, before: Mapping[str, Mapping[str, int]]) -> None:
        answered = {
            node_id: counts[watch.id] != before[node_id][watch.id]
            for node_id, counts in self._counts.items()
            if watch.id in counts and watch.id in before.get(node_id, ())
        }
        cut_off, for_all = self._judges[watch.id].take(answered)
        cut_off &= set(watch.node_ids)
        silence = UpstreamSilence(id=watch.id, addresses=watch.addresses, node_ids=cut_off, for_all=for_all)
        news = silence if cut_off or for_all else None
        if news != self.window.latest(UpstreamSilence, watch.id):
            self.window.tell({(UpstreamSilence, watch.id): news})
            whom = (
                "no gateway"
                if for_all
                else f"all gateways but {len(cut_off)}"
                if cut_off
                else "every gateway"
            )
            level = logging.WARNING if news else logging.INFO
            log.log(
                level,
                "The upstream router of network %s answers %s.",
                watch.id,
                whom,
                extra={"resources": [watch.id]},
            )
