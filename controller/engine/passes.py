"""How the engine's tasks wait for each other."""

import asyncio
from collections.abc import Callable


class Signal:
    """Each announcement has every waiter test its condition again."""

    def __init__(self) -> None:
        self.next_move = asyncio.Event()

    def announce(self) -> None:
        self.next_move.set()
        self.next_move = asyncio.Event()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next_move.wait()


class PassCounter(Signal):
    """Counts the engine's passes, and lets tasks wait for whatever a pass or a confirmation brings."""

    def __init__(self) -> None:
        super().__init__()
        self.passes = 0
        # One more than `passes` while a pass is under way.
        self.started = 0
        # The pass that the snapshot shows. The workers hear of it before it counts among `passes`.
        self.published = 0
        self._milestone = Signal()

    def announce_milestone(self) -> None:
        """A pass has ended, or something about the lead has changed."""
        self._milestone.announce()
        self.announce()

    async def until_milestone(self, condition: Callable[[], object]) -> None:
        """For what every node may wait for. Each confirmation would otherwise wake them all."""
        await self._milestone.until(condition)

    async def between_passes(self) -> None:
        """For those that take flows from the planner's tables, which a pass changes in place."""
        while not 0 < self.passes == self.started:
            await self._milestone.next_move.wait()
