"""How the engine's tasks wait for each other."""

import asyncio
from collections.abc import Callable
from contextlib import suppress


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Progress:
    """Counts the engine's passes, and lets tasks wait for whatever a pass or a confirmation brings."""

    def __init__(self) -> None:
        self.passes = 0
        # One more than `passes` while a pass is under way.
        self.started = 0
        # False during a pass: what the nodes should hold is then half worked out, or not yet stored.
        self.settled = False
        self._moved = asyncio.Event()

    def announce(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    @property
    def next_move(self) -> asyncio.Event:
        return self._moved

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._moved.wait()
