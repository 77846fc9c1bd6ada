"""A lab under steady traffic and random writes."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from chaos.api_only import ApiOnly
from chaos.checks import Logs, differences, given_twice
from chaos.copies import Copies, resting
from chaos.faults import Faults
from chaos.isolation import Isolation
from chaos.services import Services
from chaos.tenant import build_tenant
from chaos.traffic import Traffic
from chaos.writer import MOST, Writer
from controller.lab.errors import LabError
from controller.lab.lab import Lab
from controller.lab.pair import Pair

_WRITERS = 2
# Longer than a writer's longest pause, so that a fault may strike at any point of a write.
_LONGEST_LULL_SECONDS = 0.3


class Trial:
    """It runs until `cleanup` is closed."""

    def __init__(self, lab: Lab, seed: int, cleanup: ExitStack) -> None:
        assert lab.database
        lab.database.skip_fsync()
        self._pair = cleanup.enter_context(closing(Pair(lab)))
        self._api_only = ApiOnly(lab, cleanup)
        servers = [*lab.controllers.values(), self._api_only.host]
        self._logs, urls = Logs(servers), [each.url for each in servers]
        tenant = build_tenant(lab)
        self._services = Services(lab.api, tenant)
        self._pair.settle()
        self._isolation = Isolation(tenant, lab.outside, cleanup)
        self._traffic = Traffic(tenant, cleanup)
        self._writers = [Writer(number + 1, seed, lab, tenant, urls, cleanup) for number in range(_WRITERS)]
        self.faults = Faults(
            seed, self._pair, self._traffic, self._services, Copies(self._pair, self._writers), self._api_only
        )
        self._stopping = threading.Event()
        steps = [self._traffic.step, self._isolation.step, *(writer.step for writer in self._writers)]
        pool = cleanup.enter_context(ThreadPoolExecutor(len(steps)))
        cleanup.callback(self._stopping.set)
        self._background = [pool.submit(self._repeat, step) for step in steps]
        self._traffic.judge_all()

    def suffer(self, fault: Callable[[], None]) -> list[str]:
        """Returns what was found wrong afterwards. Not to recover is a finding too."""
        try:
            self.faults.linger(_LONGEST_LULL_SECONDS)
            self._pair.find_leader()
            fault()
            self._pair.find_leader()
            self._traffic.judge_all()
            findings = self._check_at_rest() + self._services.check(self._pair.find_leader())
            findings += self._isolation.leaks()
        except LabError as error:
            findings = [str(error)]
        for task in self._background:
            if task.done():
                task.result()
        return findings + self._traffic.trespasses() + self._traffic.losses() + self._logs.complaints()

    def summary(self) -> str:
        writes = sum((writer.outcomes for writer in self._writers), Counter[str]())
        return (
            f"Writes: {writes['acknowledged']} acknowledged, {writes['refused']} refused, "
            f"{writes['unanswered']} unanswered. Datagrams: {self._traffic.arrived} allowed ones arrived, "
            f"{self._traffic.forbidden} forbidden ones were sent. "
            f"Frames: {self._isolation.frames} checked for their sender."
        )

    def _check_at_rest(self) -> list[str]:
        with resting(self._writers):
            findings = differences(self._pair)
            self._api_only.await_leader()
            listed = {kind: self._api_only.api.list(kind) for kind in MOST}
            for writer in self._writers:
                findings += writer.ledger.breaches(listed) + writer.server_errors
            return findings + given_twice(listed)

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            step()
