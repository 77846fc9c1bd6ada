"""What the engine asks of the workers' supervisors."""

from typing import Protocol

from controller.model.record import RecordKey


class Follower(Protocol):
    """Acts on each pass from outside the engine, and runs while the engine does."""

    @property
    def idle(self) -> bool: ...

    def review(self, changed: set[RecordKey]) -> None:
        """Called at the end of a pass, several times for a large one."""

    async def run(self) -> None: ...
