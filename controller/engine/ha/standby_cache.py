"""Whether one node's bridges hold what a standby wants. It keeps the digests ready for a takeover."""

import asyncio

from controller.engine.nodes.bridges import OWN_BRIDGES, Links
from controller.engine.nodes.reconciler import Difference, compare
from controller.engine.passes import PassCounter
from controller.planner.wanted import NodeWants
from controller.southbound.openflow.bridge import BridgeLink
from controller.turns import in_slices, take_turn


class StandbyCache:
    def __init__(self, wants: NodeWants, progress: PassCounter, full_loads: asyncio.Semaphore) -> None:
        self._wants, self._progress, self._full_loads = wants, progress, full_loads
        # The links whose bridge was seen to hold what was last taken from `wants`.
        self._equal: set[BridgeLink] = set()

    def forget(self) -> None:
        self._equal.clear()

    def sees_no_difference(self, links: Links) -> bool:
        return all(self._is_equal(role, link) for role, link in links.items())

    async def look(self, links: Links) -> None:
        self._equal &= set(links.values())
        for role, link in links.items():
            if not self._is_equal(role, link):
                self._equal.discard(link)
                if await (self._has_digest if role in OWN_BRIDGES else self._has_flows)(role, link):
                    self._equal.add(link)

    def _is_equal(self, role: str, link: BridgeLink) -> bool:
        return link in self._equal and not self._wants.tables[role].has_changed

    async def _has_digest(self, role: str, link: BridgeLink) -> bool:
        digest, table = await link.digest(), self._wants.tables[role]
        async with self._full_loads:
            await take_turn()
            await self._progress.between_passes()
            table.catch_up()
        return digest == table.digest

    async def _has_flows(self, role: str, link: BridgeLink) -> bool:
        dump, difference = await link.dump(only_ours=True), Difference()
        await self._progress.between_passes()
        await in_slices(compare(self._wants.tables[role].take_all(), dump, difference))
        return not difference.keys
