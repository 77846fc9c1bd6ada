"""How the engine's tasks wait for each other."""

import asyncio
from collections.abc import Callable


class PassCounter:
    """Counts the engine's passes, and lets tasks wait for whatever a pass or a confirmation brings."""

    def __init__(self) -> None:
        self.passes = 0
        # One more than `passes` while a pass is under way.
        self.started = 0
        # The pass that the snapshot shows. The workers hear of it before it counts among `passes`.
        self.published = 0
        self._moved, self._milestone = asyncio.Event(), asyncio.Event()

    def announce(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    def announce_milestone(self) -> None:
        """A pass has ended, or something about the lead has changed."""
        self._milestone.set()
        self._milestone = asyncio.Event()
        self.announce()

    @property
    def next_move(self) -> asyncio.Event:
        return self._moved

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._moved.wait()

    async def until_milestone(self, condition: Callable[[], object]) -> None:
        """For what every node may wait for. Each confirmation would otherwise wake them all."""
        while not condition():
            await self._milestone.wait()

    async def between_passes(self) -> None:
        """For those that take flows from the planner's tables, which a pass changes in place."""
        await self.until_milestone(lambda: 0 < self.passes == self.started)
