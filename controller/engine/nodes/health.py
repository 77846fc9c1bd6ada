"""Whether a node is alive, and what ails it."""

import logging
import time

from controller.engine.plan_loop import PlanLoop
from controller.model.node import Node
from controller.model.placement import NodeHealth
from controller.model.reports import Switch
from controller.planner.planner import FAULTS_BY_NODE
from controller.settings import Settings

log = logging.getLogger(__name__)

_MOST_FAULTS_SHOWN = 10


class NodeHealthTracker:
    def __init__(self, settings: Settings, plan_loop: PlanLoop) -> None:
        self._settings, self._plan_loop = settings, plan_loop
        # What its database connection reports.
        self.reported: tuple[str, ...] = ()
        self.last_seen = time.monotonic()
        self._was_seen = False

    def see(self, is_seen: bool, silence: float) -> None:
        """A node that is well is seldom looked at, so its absence counts from when it is first missed."""
        if is_seen or self._was_seen:
            self.last_seen = time.monotonic() - silence
        self._was_seen = is_seen

    def problems(self, node: Node, online: bool) -> tuple[str, ...]:
        faults = self._plan_loop.planner.view.all(FAULTS_BY_NODE, node.id)[:_MOST_FAULTS_SHOWN]
        own = self.reported
        if not (online or own) and self._is_overdue:
            target = self._settings.openflow_target
            own = (f"{node.name}: its bridges do not connect. Check that it can reach {target}.",)
        return (*own, *(fault.message for fault in faults))

    def record(self, node: Node, online: bool) -> None:
        """A node keeps the health that it had until it is seen, or has been missing for too long."""
        old = self._plan_loop.latest(NodeHealth, node.id)
        alive = not self._is_overdue and (online or (old is not None and old.alive))
        seen = self._plan_loop.latest(Switch, node.id) or old
        problems, datapath = self.problems(node, online), seen.datapath_type if seen else ""
        if old and (old.alive, old.problems, old.datapath_type) == (alive, problems, datapath):
            return
        for problem in set(problems) - set(old.problems if old else ()):
            log.warning("%s", problem)
        since = old.since if old and old.alive == alive else time.time()
        health = NodeHealth(id=node.id, alive=alive, since=since, problems=problems, datapath_type=datapath)
        self._plan_loop.tell({(NodeHealth, node.id): health})

    @property
    def _is_overdue(self) -> bool:
        return time.monotonic() - self.last_seen > self._settings.node_timeout
