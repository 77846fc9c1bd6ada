"""Takes up the lead when the election gives it, and lays it down when the lease is lost."""

import asyncio
import logging
from collections.abc import Callable

from controller.engine.ha.leadership import Leadership, Phase
from controller.engine.journal import JournalFollower
from controller.engine.plan_loop import PlanLoop
from controller.model.errors import Conflict
from controller.retry import Backoff
from controller.store.election import LEASE_SECONDS, ControllerInfo
from controller.store.store import Store, StoreUnavailable

log = logging.getLogger(__name__)


class LeaderTransition:
    def __init__(
        self,
        store: Store,
        leadership: Leadership,
        plan_loop: PlanLoop,
        journal: JournalFollower,
        change_role: Callable[[], None],
    ) -> None:
        self._store, self._leadership, self._plan_loop = store, leadership, plan_loop
        self._journal, self._change_role, self._progress = journal, change_role, plan_loop.progress

    async def run(self) -> None:
        backoff = Backoff("Taking the lead waits for the database")
        while True:
            await backoff.retry(self._take_up, StoreUnavailable)
            await self._progress.until(lambda: not self._leadership.leads)
            await self._lay_down()

    async def hand_over(self) -> ControllerInfo:
        """Return the new leader. If none has come forward by the end of a lease, this one leads again."""
        leadership = self._leadership
        others = (each for each in leadership.tally.members if each.openflow != leadership.me.openflow)
        if not any(each.alive for each in others):
            raise Conflict("NoStandby", "No other controller is running, so there is none to hand over to.")
        leadership.abstain(LEASE_SECONDS)
        await self._progress.until(lambda: leadership.other_leader is not None or leadership.leads)
        if (leader := leadership.other_leader) is None:
            raise Conflict("NoStandby", "The standby did not take the lead, so this controller has kept it.")
        return leader

    async def _take_up(self) -> None:
        """Every decision of the last leader is read before the first of this one's is made."""
        leadership = self._leadership
        while not (generation := leadership.lease):
            await self._progress.next_move.wait()
        await asyncio.to_thread(self._store.fence, generation)
        await self._journal.catch_up()
        leadership.phase, leadership.generation = Phase.CLAIMED, generation
        due = self._plan_loop.wake()
        await self._progress.until(lambda: self._progress.passes >= due or leadership.lease != generation)
        if leadership.phase is Phase.DECIDING:
            leadership.phase = Phase.LEADING
            log.info("This controller leads, in generation %d", generation)
            self._change_role()
            self._progress.announce_milestone()

    async def _lay_down(self) -> None:
        log.info("This controller is the standby")
        self._leadership.phase = Phase.STANDBY
        self._plan_loop.wake()
        self._change_role()
        await self._plan_loop.settle()
        self._journal.start_afresh()
