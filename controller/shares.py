"""Each project's share of the controller's time. One that has used more rests until it is within it again."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

# The time that a project which has been quiet may use at once.
BURST_SECONDS = 5.0
_LONGEST_REST_SECONDS = 20.0
# Planning is charged to a project only this soon after its own write: a node's failure is not its doing.
_CAUSE_SECONDS = 5.0


@dataclass(slots=True)
class _Account:
    # When all that it has used will have been earned.
    even_at: float = 0.0
    wrote_at: float = -_CAUSE_SECONDS


class Shares:
    def __init__(self, share: float) -> None:
        self._share = share
        self._accounts: dict[str, _Account] = {}
        self._sweep_above = 0

    def charge(self, project_id: str, seconds: float, wrote: bool = False) -> None:
        now = time.monotonic()
        if len(self._accounts) > self._sweep_above:
            self._sweep(now)
        account = self._accounts.setdefault(project_id, _Account())
        latest = now + BURST_SECONDS / self._share + _LONGEST_REST_SECONDS
        account.even_at = min(max(account.even_at, now) + seconds / self._share, latest)
        if wrote:
            account.wrote_at = now

    def charge_for_planning(self, began: float, seconds: Mapping[str, float]) -> None:
        for project_id in seconds.keys() & self._accounts.keys():
            if self._accounts[project_id].wrote_at > began - _CAUSE_SECONDS:
                self.charge(project_id, seconds[project_id])

    def rest_of(self, project_id: str) -> float:
        """The seconds for which its next request must wait."""
        if (account := self._accounts.get(project_id)) is None:
            return 0.0
        return max(0.0, account.even_at - BURST_SECONDS / self._share - time.monotonic())

    def _sweep(self, now: float) -> None:
        self._accounts = {
            id_: each for id_, each in self._accounts.items() if each.even_at > now - _LONGEST_REST_SECONDS
        }
        self._sweep_above = 2 * len(self._accounts)
