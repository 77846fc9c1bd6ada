"""Holds the desired state, and keeps making it so."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from itertools import chain
from pkgutil import iter_modules
from queue import Empty, SimpleQueue
from typing import NoReturn

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace, ShimReport, ShimUpdate
from node_shim import daemons
from node_shim.daemon import DaemonError
from node_shim.namespace import Namespace
from node_shim.service import Service
from node_shim.settings import Settings

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
# While updates keep coming, the pause between two rounds doubles, so that a burst costs few reloads.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.2
_WORKERS = 4
# A controller takes no message over 4 MiB.
_REPORT_BYTES = 2**20
_LOST = "lost"
_NOTHING = ShimReport.Namespace()
_MODULES: dict[str, Sequence[type[Service]]] = {
    name: import_module(f"{daemons.__name__}.{name}").SERVICES
    for _, name, _ in iter_modules(daemons.__path__)
}


@dataclass
class Feed:
    """One stream from a controller, and what it has been told."""

    reports: SimpleQueue[ShimReport] = field(default_factory=SimpleQueue)
    told: dict[str, ShimReport.Namespace] = field(default_factory=dict)
    serial: int = 0
    reported_serial: int = 0
    closed: bool = False

    def report(self, states: Iterable[ShimReport.Namespace]) -> None:
        """Tell what is new among these, and then that every update so far has been carried out."""
        part, size = ShimReport(serial=self.reported_serial), 0
        for state in states:
            if state == self.told.get(state.id):
                continue
            if size and size + state.ByteSize() > _REPORT_BYTES:
                self.reports.put(part)
                part, size = ShimReport(serial=self.reported_serial), 0
            self.told[state.id] = state
            part.namespaces.append(state)
            size += state.ByteSize()
        part.serial = self.reported_serial = self.serial
        self.reports.put(part)


class Keeper:
    def __init__(self, settings: Settings) -> None:
        self.inbox: SimpleQueue[tuple[Feed, ShimUpdate]] = SimpleQueue()
        self._settings = settings
        self._folder = settings.state / "namespaces"
        self._folder.mkdir(exist_ok=True)
        self._pool = ThreadPoolExecutor(_WORKERS)
        self._feed = Feed()
        self._wanted: dict[str, ShimNamespace] = {}
        self._guests: dict[str, dict[str, ShimGuest]] = defaultdict(dict)
        self._network_of_guest: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._refused: dict[str, dict[str, str]] = {}  # by namespace
        # Namespaces to make, change or remove in the next round.
        self._stale: set[str] = set()

    def run(self) -> NoReturn:
        """Nothing is touched before a controller has said what is wanted."""
        self._take(*self.inbox.get())
        for kind in chain(*_MODULES.values()):
            kind.prepare_node(self._settings)
        pause, check_at = _SHORTEST_PAUSE, 0.0
        while True:
            while not self.inbox.empty():
                self._take(*self.inbox.get())
            looked_at = set(self._stale)
            if time.monotonic() >= check_at:
                check_at = time.monotonic() + _CHECK_SECONDS
                self._stale |= {id_ for id_, wanted in self._wanted.items() if not self._is_whole(wanted)}
                looked_at = self._stale | self._wanted.keys()
            stale, self._stale = list(self._stale), set()
            joining = {id_ for id_ in stale if id_ in self._wanted and self._wanted[id_].joins}
            for ids in ([id_ for id_ in stale if id_ not in joining], joining):
                list(self._pool.map(self._keep, ids))
            self._report(looked_at)
            rested_from = time.monotonic()
            with suppress(Empty):
                self._take(*self.inbox.get(timeout=max(0, check_at - rested_from)))
                rested = time.monotonic() - rested_from
                time.sleep(max(0, pause - rested))
                pause = min(2 * pause, _LONGEST_PAUSE) if rested < pause else _SHORTEST_PAUSE

    def _take(self, feed: Feed, update: ShimUpdate) -> None:
        if feed is not self._feed:
            self._feed = feed
            for known in (self._wanted, self._guests, self._network_of_guest):
                known.clear()
            self._stale |= {path.name for path in self._folder.iterdir()}
        feed.serial = update.serial
        for id_ in update.removed_namespaces:
            del self._wanted[id_]
        self._wanted |= {wanted.id: wanted for wanted in update.namespaces}
        self._stale |= {*update.removed_namespaces, *(wanted.id for wanted in update.namespaces)}
        networks = {guest.network_id for guest in update.guests}
        for id_ in update.removed_guests:
            networks.add(network_id := self._network_of_guest.pop(id_))
            del self._guests[network_id][id_]
        for guest in update.guests:
            self._network_of_guest[guest.id] = guest.network_id
            self._guests[guest.network_id][guest.id] = guest
        self._stale |= {
            id_
            for id_, each in self._wanted.items()
            if each.network_id in networks and any(kind.serves_guests for kind in _asked_for(each))
        }

    def _services(self, wanted: ShimNamespace) -> list[Service]:
        """Those that should run."""
        namespace = Namespace(self._folder / wanted.id)
        made = (kind(namespace, self._settings) for kind in _asked_for(wanted))
        return [service for service in made if service.has_work(wanted)]

    def _is_whole(self, wanted: ShimNamespace) -> bool:
        return (
            not self._problems.get(wanted.id)
            and Namespace(self._folder / wanted.id, wanted.joins).is_whole(wanted)
            and all(service.is_current() for service in self._services(wanted))
        )

    def _keep(self, id_: str) -> None:
        wanted, problem = self._wanted.get(id_), ""
        namespace = Namespace(self._folder / id_, wanted.joins if wanted else "")
        self._refused.pop(id_, None)
        try:
            if wanted is None or not namespace.is_whole(wanted):
                told = not self._feed.closed and self._feed.told.get(id_, _NOTHING).problem == _LOST
                lost = namespace.was_set_up or (self._problems.get(id_) == _LOST and not told)
                namespace.remove()
                # The userspace datapath clings to the old interface until a controller unplugs it.
                if wanted is not None and lost:
                    raise DaemonError(_LOST)
            if wanted is not None:
                refused = namespace.apply(wanted)
                self._refused[id_] = self._run_services(namespace, wanted) | refused
        except Exception as error:  # whatever it is, it must not hold back another namespace
            problem = str(error) or repr(error)
        if problem and problem != self._problems.get(id_):
            log.error("Port %s: %s", id_, problem)
        self._problems.pop(id_, None)
        if problem and wanted:
            self._problems[id_] = problem

    def _run_services(self, namespace: Namespace, wanted: ShimNamespace) -> dict[str, str]:
        """Returns what they refused."""
        refused: dict[str, str] = {}
        guests = [guest for _, guest in sorted(self._guests.get(wanted.network_id, {}).items())]
        asked = _asked_for(wanted)
        for kind in chain(*_MODULES.values()):
            service = kind(namespace, self._settings)
            if kind in asked and service.has_work(wanted):
                refused |= service.apply(wanted, guests) or {}
            else:
                service.daemon.stop()
        if unknown := wanted.daemons.keys() - _MODULES.keys():
            raise DaemonError(f"it cannot run {min(unknown)}. Upgrade baryon-shim.")
        return refused

    def _report(self, ids: set[str]) -> None:
        feed = self._feed
        if feed.closed:
            return
        for id_ in ids - self._wanted.keys():
            feed.told.pop(id_, None)
        feed.report(map(self._state, ids & self._wanted.keys()))

    def _state(self, id_: str) -> ShimReport.Namespace:
        state = ShimReport.Namespace(
            id=id_, problem=self._problems.get(id_, ""), refused=self._refused.get(id_)
        )
        for service in self._services(self._wanted[id_]):
            with suppress(OSError):  # it has just died, and the next check will tell
                state.statuses.extend(service.statuses())
        return state


def _asked_for(wanted: ShimNamespace) -> list[type[Service]]:
    names = (*(each.name for each, _ in wanted.ListFields()), *wanted.daemons)
    return [kind for name in names for kind in _MODULES.get(name, ())]
