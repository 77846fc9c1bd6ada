"""One caller's wait until all that was committed is in force on the nodes."""

import asyncio
from collections.abc import Callable, Sequence

from controller.engine.ha.leadership import Leadership
from controller.engine.journal import JournalFollower
from controller.engine.nodes.managed_node import RESPONSIVE_SECONDS, ManagedNode
from controller.engine.nodes.roster import Roster
from controller.engine.plan_loop import PlanLoop
from controller.engine.shims import Shims
from controller.engine.supervisor import WorkerSupervisor
from controller.turns import read_sockets

# Confirmations can free a lease or bring a status, and those take passes of their own.
_FOLLOW_UP_PASSES = 6


class ConvergenceWait:
    def __init__(
        self,
        plan_loop: PlanLoop,
        roster: Roster,
        shims: Shims,
        workers: Sequence[WorkerSupervisor],
        all_nodes: bool,
    ) -> None:
        """Without `all_nodes`, nodes and shims that are not connected are not waited for."""
        self._plan_loop, self._progress = plan_loop, plan_loop.progress
        self._roster, self._shims, self._workers, self._all_nodes = roster, shims, workers, all_nodes
        # The pass that must be confirmed.
        self._target = plan_loop.due
        self._behind: list[ManagedNode] = []

    async def run(self, journal: JournalFollower, leadership: Leadership, timeout: float) -> bool:
        """Returns whether it came about in time. A timeout of zero still asks the question."""
        deadline = asyncio.get_running_loop().time() + timeout
        try:
            async with asyncio.timeout(max(timeout, RESPONSIVE_SECONDS)) as clock:
                await asyncio.shield(journal.catch_up())
                await self._progress.until(lambda: leadership.leads)
                await self._plan_loop.settle()
                await self._hear_databases()
                self._target = await self._plan_loop.settle()
                clock.reschedule(deadline)
                await self._progress.until(self._is_there)
                for _ in range(_FOLLOW_UP_PASSES):
                    if self._plan_loop.due > self._target:
                        self._target = await self._plan_loop.settle()
                        await self._progress.until(self._is_there)
        except TimeoutError:
            return False
        return True

    def stragglers(self) -> tuple[list[str], list[str]]:
        """The names of the nodes and shims that lag, and of those that are not connected."""
        nodes, target = sorted(self._roster.unsettled(), key=lambda node: node.node.name), self._target
        lagging = [each.node.name for each in nodes if each.connected and not each.has_confirmed(target)]
        disconnected = [each.node.name for each in nodes if not (each.connected and each.database.connected)]
        for names, shims in ((lagging, self._shims.lagging(target)), (disconnected, self._shims.missing())):
            hosts = sorted(node.node.name for node in map(self._roster.nodes.get, shims) if node)
            names += [f"{name}-shim" for name in hosts if name not in lagging + disconnected]
        return lagging, disconnected

    async def _hear_databases(self) -> None:
        """An interface that was plugged before the call counts too."""
        await self._progress.until(lambda: self._is_none(lambda node: node.is_updating and node.responsive))
        if self._all_nodes:
            await self._progress.until(lambda: self._is_none(lambda node: not node.database.connected))
        await read_sockets()
        databases = [node.database for node in self._roster.unsettled()]
        await asyncio.gather(*(database.sync() for database in databases if not database.in_sync))

    def _is_there(self) -> bool:
        return (
            self._is_none(self._is_awaited)
            and all(each.is_done_with(self._target) for each in self._workers)
            and not (self._shims.lagging(self._target) or (self._all_nodes and self._shims.missing()))
        )

    def _is_awaited(self, node: ManagedNode) -> bool:
        return (self._all_nodes or node.connected) and not node.has_confirmed(self._target)

    def _is_none(self, is_behind: Callable[[ManagedNode], bool]) -> bool:
        """Each confirmation brings us here, so those that were behind last time are counted down first."""
        while self._behind and not (self._roster.has(node := self._behind[-1]) and is_behind(node)):
            self._behind.pop()
        if not self._behind:
            self._behind.extend(filter(is_behind, self._roster.unsettled()))
        return not self._behind
