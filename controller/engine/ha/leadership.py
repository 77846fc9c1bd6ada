"""The one object that knows who leads. A thread that no busy loop can starve holds its election."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from enum import IntEnum

from controller.retry import Backoff
from controller.settings import Settings
from controller.southbound.ovsdb.ownership import Claimant
from controller.store.election import ControllerInfo, Tally
from controller.store.errors import DatabaseIsCopy
from controller.store.home import Identity
from controller.store.store import Store, StoreUnavailable


class Phase(IntEnum):
    STANDBY = 0
    # Every decision of the last leader has been read, and the next pass makes this one's first.
    CLAIMED = 1
    # Passes decide placements. No node is written to until the first is over.
    DECIDING = 2
    LEADING = 3


class Leadership:
    def __init__(self, settings: Settings, store: Store, on_change: Callable[[], None]) -> None:
        self.me = ControllerInfo(settings.openflow_target, settings.peer_url, settings.cloud_wide)
        self._store, self._on_change = store, on_change
        self._election = store.election(self.me)
        # Replaced as one, since the thread writes them and the loop reads them.
        self._state = Tally(0, "", (), 0), 0.0
        # How far the engine is in taking up which generation.
        self.phase, self.generation = Phase.STANDBY, 0
        self._backoff = Backoff("This controller cannot lead", first=0.25)
        self.is_on_copy = False
        # When the last round that gave it the lease began.
        self.renewed_at = 0.0
        self._told: object = None
        self._abstain_until = 0.0
        self._stopping = threading.Event()

    @property
    def tally(self) -> Tally:
        return self._state[0]

    @property
    def lease(self) -> int:
        """The generation that this controller holds at this instant, or 0. A frozen process runs out."""
        tally, expires = self._state
        now = time.monotonic()
        return tally.generation if self._abstain_until <= now < expires else 0

    @property
    def leads(self) -> bool:
        return self.phase is Phase.LEADING and self.generation == self.lease

    @property
    def role(self) -> str:
        return "leader" if self.leads else "copy" if self.is_on_copy else "standby"

    @property
    def is_known(self) -> bool:
        """Whether it has found out who leads."""
        return bool(self.phase is Phase.LEADING or self.other_leader or self.is_on_copy)

    @property
    def trouble(self) -> str:
        """Why the election cannot be held, if it cannot."""
        return self._backoff.cause

    def may_write(self, node_id: str) -> bool:
        """The one place that says who writes to a node. Today the leader has them all."""
        return self.leads

    @property
    def other_leader(self) -> ControllerInfo | None:
        others = (each for each in self.tally.members if each.openflow != self.me.openflow)
        return next((each for each in others if each.openflow == self.tally.leader), None)

    @property
    def identity(self) -> Identity:
        return self._election.identity or self._store.identity

    @property
    def claimant(self) -> Claimant:
        identity = self.identity
        peers = frozenset(member.openflow for member in self.tally.members if member.alive)
        return Claimant(self.me.openflow, identity.cloud_id, identity.epoch, identity.place, peers)

    @property
    def targets(self) -> tuple[str, ...]:
        """What every bridge should dial."""
        return tuple(sorted({self.me.openflow, *(member.openflow for member in self.tally.members)}))

    def abstain(self, seconds: float) -> None:
        """Stop leading now, and leave the lease to another for a while."""
        self._abstain_until = time.monotonic() + seconds
        tally, _ = self._state
        self._state = tally, 0.0
        self._on_change()

    async def run(self, on_commit: Callable[[], None]) -> None:
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def on_loop(callback: Callable[[], None]) -> None:
            if not self._stopping.is_set():
                loop.call_soon_threadsafe(callback)

        def campaign() -> None:
            try:
                self._campaign(lambda: on_loop(self._on_change), lambda: on_loop(on_commit))
            finally:
                self._election.close()
                on_loop(done.set)

        threading.Thread(target=campaign, name="election", daemon=True).start()
        try:
            await done.wait()
            raise RuntimeError("the election has stopped")
        finally:
            self._stopping.set()

    def _campaign(self, changed: Callable[[], None], committed: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            started = time.monotonic()
            try:
                self._count(self._election.hold_round(stand=started >= self._abstain_until), started, changed)
                self._backoff.reset()
                self.is_on_copy = False
                while (left := started + self._election.round_seconds - time.monotonic()) > 0:
                    if self._election.wait_for_commit(left):
                        committed()
            except StoreUnavailable as error:
                pause, self.is_on_copy = self._backoff.failed(error), isinstance(error, DatabaseIsCopy)
                self._count(Tally(self.tally.generation, "", self.tally.members, 0), started, changed)
                self._election.close()
                self._stopping.wait(pause)

    def _count(self, tally: Tally, started: float, changed: Callable[[], None]) -> None:
        before = self.lease, self._told
        self._state = tally, started + tally.lease_seconds
        self.renewed_at = started if tally.lease_seconds else 0.0
        self._told = tally.leader, self.targets, self.identity, self.is_on_copy
        if self.other_leader and math.isfinite(self._abstain_until):
            self._abstain_until = 0.0  # the handover is done, and the new leader may need an heir at once
        if before != (self.lease, self._told):
            changed()
