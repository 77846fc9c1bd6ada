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
        self._moved = asyncio.Event()

    def announce(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    @property
    def next_move(self) -> asyncio.Event:
        return self._moved

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._moved.wait()

    async def between_passes(self) -> None:
        """For those that take flows from the planner's tables, which a pass changes in place."""
        await self.until(lambda: 0 < self.passes == self.started)
