"""A standby's knowledge of one node's bridges, so that taking over needs no dump.

It reads a bridge whole once. After that it reads only the flows that it wants changed, until it has seen
the leader change them.
"""

import asyncio

from controller.engine.nodes.bridges import OWN_BRIDGES, Links
from controller.engine.nodes.reconciler import Difference, compare
from controller.engine.passes import PassCounter
from controller.planner.wanted import FlowTable, NodeWants
from controller.southbound.openflow.bridge import BridgeLink
from controller.turns import in_slices

# Beyond this many, one dump is cheaper than asking for each.
_MOST_ASKED_SINGLY = 300
# Stands for the cookie of a flow that is missing or wrong.
_WRONG = 0


class StandbyCache:
    def __init__(self, wants: NodeWants, progress: PassCounter, full_loads: asyncio.Semaphore) -> None:
        self._wants, self._progress, self._full_loads = wants, progress, full_loads
        self._read: set[BridgeLink] = set()

    def forget(self) -> None:
        self._read.clear()

    def sees_no_difference(self, links: Links) -> bool:
        return self._read.issuperset(links.values()) and not any(
            self._wants.tables[role].unsent for role in links
        )

    async def look(self, links: Links) -> None:
        self._read &= set(links.values())
        for role, link in links.items():
            if not await self._read_changes(link, self._wants.tables[role]):
                await self._read_whole(link, role)

    async def hand_over(self, links: Links) -> set[BridgeLink]:
        """The links whose tables' pending changes now are just what the switch lacks."""
        pairs = [(link, self._wants.tables[role]) for role, link in links.items()]
        exact = await asyncio.gather(*(self._read_changes(link, table) for link, table in pairs))
        self.forget()
        return {link for (link, _), is_exact in zip(pairs, exact, strict=True) if is_exact}

    async def _read_changes(self, link: BridgeLink, table: FlowTable) -> bool:
        keys = list(table.unsent)
        if link not in self._read or len(keys) > _MOST_ASKED_SINGLY:
            return False
        for key, cookie in zip(keys, await asyncio.gather(*map(link.cookie_of, keys)), strict=True):
            table.note_held(key, cookie)
        return True

    async def _read_whole(self, link: BridgeLink, role: str) -> None:
        self._read.discard(link)
        table, difference = self._wants.tables[role], Difference()
        await link.connection.barrier()  # a frozen switch must not hold a place in the queue
        async with self._full_loads:
            await self._progress.between_passes()
            wanted = table.take_all()
            await in_slices(compare(wanted, await link.dump(only_ours=role not in OWN_BRIDGES), difference))
        for key in (*difference.deletes, *(flow.key for flow in difference.adds)):
            table.note_held(key, _WRONG)
        self._read.add(link)
