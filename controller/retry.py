"""Trying again after a failure that may pass."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


class Backoff:
    """The pauses of one loop, which double from `first` to `longest`. Each new cause is logged once."""

    def __init__(self, message: str = "", first: float = 0.5, longest: float = 0.0) -> None:
        self._message, self._first, self._longest = message, first, max(first, longest)
        self._due_at = 0.0
        self.reset()

    def reset(self) -> None:
        # Why the last try failed, if it did.
        self.cause, self._next = "", self._first

    def failed(self, cause: object = "") -> float:
        """Returns the seconds to wait."""
        if self._message and str(cause) != self.cause:
            log.warning("%s: %s", self._message, cause)
        seconds, self._next, self.cause = self._next, min(2 * self._next, self._longest), str(cause)
        return seconds

    def is_due(self) -> bool:
        """For a loop that has other work meanwhile: true once, and then not until a pause is over."""
        if due := (now := time.monotonic()) >= self._due_at:
            self._due_at = now + self.failed()
        return due

    async def pause(self, cause: object = "") -> None:
        await asyncio.sleep(self.failed(cause))

    async def retry(self, attempt: Callable[[], Awaitable[T]], *errors: type[Exception]) -> T:
        """Until it raises none of `errors`."""
        while True:
            try:
                result = await attempt()
            except errors as error:
                await self.pause(error)
            else:
                self.reset()
                return result
