"""Keeps one node's bridges as they should be, and reports what is plugged into them."""

import asyncio
import errno
import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from controller.model.node import Node
from controller.model.reports import Interface, Link, Switch
from controller.retry import Backoff
from controller.settings import Settings
from controller.southbound.ovsdb.bfd import BfdConfig
from controller.southbound.ovsdb.connection import Connection
from controller.southbound.ovsdb.keeper import Keeper
from controller.southbound.ovsdb.ownership import Claimant
from controller.southbound.ovsdb.replica import Replica
from controller.turns import read_sockets, take_turn, wait_at_most

log = logging.getLogger(__name__)

# How long after a change of layout `sync` still waits for the switch to carry it out.
_SETTLE_SECONDS = 2.0


class Listener(Protocol):
    @property
    def claimant(self) -> Claimant: ...

    @property
    def controllers(self) -> tuple[str, ...] | None:
        """What the bridges should dial. None while this controller may only read."""

    def stirred(self) -> None:
        """The database may no longer be `connected` and `in_sync`."""

    def reported(
        self, switch: Switch | None, interfaces: Mapping[str, Interface | None], problems: tuple[str, ...]
    ) -> None:
        """`interfaces` has only what changed, by id; None means gone."""


class NodeDatabase:
    """Made and called on the event loop, where the listener is called too."""

    def __init__(self, node: Node, settings: Settings, listener: Listener) -> None:
        self._node = node
        self._settings = settings
        self._listener = listener
        # The interfaces that the node's shim makes, each with its port's id.
        self.plugs: Mapping[str, str] = {}
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._keeper: Keeper | None = None
        self._wake = asyncio.Event()
        self._receiving = False
        self._syncs: list[asyncio.Future[None]] = []
        self._settled = asyncio.Event()
        self._settle_by = 0.0
        self._cleaning: asyncio.Future[None] | None = None
        self.zone_limits: dict[int, int] = {}
        self._watch = BfdConfig()
        self._on_sessions: Callable[[], None] = lambda: None
        # By tunnel address, whether each BFD peer that has ever been up still is.
        self.sessions: dict[str, bool] = {}
        # What the listener has been told.
        self.down_links: frozenset[str] = frozenset()
        self.smallest_links: Mapping[str | None, Link] = {}
        self._switch: Switch | None = None
        self._interfaces: dict[str, Interface] = {}
        self._problems: tuple[str, ...] = ()
        # The bridges that have lost their mapping and their patch port, and wait for `release`.
        self.unmapped: frozenset[str] = frozenset()
        # Whether the switch was another database's when it was last seen.
        self.is_foreign = False
        self._database_id: str | None = None

    def start(self) -> None:
        _started[self._node.id] = self
        self._settle_by = time.monotonic() + _SETTLE_SECONDS
        self._task = asyncio.create_task(self._run(), name=f"ovsdb {self._node.name}")

    @property
    def connected(self) -> bool:
        return self._connection is not None

    @property
    def is_ours_alone(self) -> bool:
        return self._keeper is not None and not (self.is_foreign or self._keeper.has_rivals)

    @property
    def is_fenced(self) -> bool:
        return bool(self.sessions) and not any(self.sessions.values()) and not self._watch.survivor

    @property
    def has_unlimited_zones(self) -> bool:
        """Whether a zone should have a limit, and nothing gives it one."""
        return self._keeper is not None and self._keeper.lacks_zone_limits and any(self.zone_limits.values())

    def update(self, node: Node) -> None:
        self._node = node
        if self._connection is not None:
            self._connection.replica.layout_changed = True
            self._unsettle()
            self._wake.set()

    def plug(self, plugs: Mapping[str, str]) -> None:
        if plugs != self.plugs:
            self.plugs = plugs
            self.update(self._node)

    def watch(self, watch: BfdConfig, on_sessions: Callable[[], None]) -> None:
        self._on_sessions = on_sessions
        if watch != self._watch:
            self._watch = watch
            self.update(self._node)

    def succeed(self, old: "NodeDatabase") -> None:
        """Take on what was wanted of the node at its last address."""
        self.plugs, self.zone_limits = old.plugs, old.zone_limits
        self.watch(old._watch, old._on_sessions)

    def limit_zone(self, zone: int, limit: int | None) -> None:
        """None for a conntrack zone that is no longer in use."""
        if limit is None:
            self.zone_limits.pop(zone, None)
        else:
            self.zone_limits[zone] = limit
        if self._connection is not None and self._connection.replica.has_zone_limits:
            self.update(self._node)

    def release(self, bridge: str) -> None:
        """An unmapped bridge holds none of Baryon's flows any more."""
        self.unmapped -= {bridge}
        if self._keeper:
            self._keeper.emptied.add(bridge)
            self.update(self._node)

    async def close(self) -> None:
        """Stop, and change nothing on the node."""
        if _started.get(self._node.id) is self:
            del _started[self._node.id]
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._settled.set()

    async def clean(self) -> None:
        """Remove what Baryon made, and stop. On ConnectionError the node is managed as before."""
        if self._connection is None:
            raise ConnectionError(f"its Open vSwitch database at {self._node.ovsdb} is not connected")
        if self._cleaning is None:
            self._cleaning = asyncio.get_running_loop().create_future()
            self._wake.set()
        await asyncio.shield(self._cleaning)
        await self.close()

    @property
    def in_sync(self) -> bool:
        """Whether `sync` would return at once."""
        return self._settled.is_set() and not self._has_news

    @property
    def _has_news(self) -> bool:
        return self._connection is not None and (self._receiving or self._connection.has_input())

    async def sync(self) -> None:
        """Return once the listener has been given all that had reached our socket."""
        await read_sockets()
        if self._has_news:
            self._syncs.append(done := asyncio.get_running_loop().create_future())
            self._wake.set()
            await done
        if not self._settled.is_set() and (left := self._settle_by - time.monotonic()) > 0:
            await wait_at_most(self._settled, left)

    async def _run(self) -> None:
        backoff = Backoff()
        while True:
            try:
                connection = await Connection.open(
                    self._node, self._settings, self._note_input, len(_started)
                )
                await self._serve(connection)
                return
            except OSError as error:
                cause = _cause(error)
            except Exception as error:  # one node's odd database must not stop the others
                log.exception("%s: cannot use its Open vSwitch database", self._node.name)
                cause = repr(error)
            problem = (
                f"cannot reach its Open vSwitch database at {self._node.ovsdb}: {cause}. "
                "Check that ovsdb-server runs and listens there: ovs-vsctl get-manager"
            )
            self._report(None, {}, [problem])
            self._settled.set()
            await backoff.pause()

    async def _serve(self, connection: Connection) -> None:
        """Return once the node is clean; raise when the connection is lost."""
        replica = connection.replica
        replica.changed_interfaces.update(self._interfaces)  # some may have gone in the meantime
        keeper = Keeper(connection, self._settings, lambda: self._listener.claimant, self._rival)
        self._connection, self._keeper = connection, keeper
        self._database_id = replica.root and replica.root.uuid
        try:
            while True:
                self._wake.clear()
                waiting = len(self._syncs)
                self._receiving = True
                await connection.receive()
                if replica.layout_changed:
                    await take_turn()
                    await connection.receive()  # or the switch would be blamed for the wait
                self._receiving = False
                if self._cleaning is None:
                    self._keep(keeper, replica)
                elif self._clean(keeper, self._cleaning):
                    return
                self._finish_syncs(0 if connection.has_input() else waiting)
                if (seconds := keeper.next_look()) == math.inf:
                    await self._wake.wait()
                else:
                    await wait_at_most(self._wake, seconds)
        finally:
            self._connection = self._keeper = None
            self.unmapped = frozenset()
            connection.close()
            self._listener.stirred()
            self._finish_syncs(len(self._syncs))
            if self._cleaning is not None and not self._cleaning.done():
                self._fail_cleaning(self._cleaning, "its Open vSwitch database stopped answering")

    def _note_input(self) -> None:
        self._wake.set()
        self._listener.stirred()

    def _keep(self, keeper: Keeper, replica: Replica) -> None:
        keeper.keep(self._node, self.plugs, self.zone_limits, self._watch, self._listener.controllers)
        self.is_foreign = keeper.is_foreign
        if (sessions := keeper.layout.sessions if keeper.layout else {}) != self.sessions:
            self.sessions = sessions
            self._on_sessions()
        if keeper.settled:
            self._settled.set()
        else:
            self._unsettle()
        changes: dict[str, Interface | None] = {}
        if keeper.layout is not None:
            for name in replica.changed_interfaces:
                interface = keeper.layout.plugged(name)
                if interface == self._interfaces.get(name):
                    continue
                changes[f"{self._node.id}/{name}"] = interface
                if interface is None:
                    del self._interfaces[name]
                else:
                    self._interfaces[name] = interface
            replica.changed_interfaces.clear()
        # A switch is not announced half set up, but one that works is not withdrawn for a repair.
        switch = keeper.switch if keeper.settled or self._switch is not None else None
        self._report(switch, changes, keeper.problems())
        unmapped = keeper.unmapped - keeper.emptied
        unmapped &= unmapped if keeper.settled else self.unmapped
        down_links = keeper.layout.down_links if keeper.layout else frozenset()
        smallest = keeper.layout.smallest_links if keeper.layout else {}
        if unmapped != self.unmapped or (down_links, smallest) != (self.down_links, self.smallest_links):
            self.unmapped, self.down_links, self.smallest_links = frozenset(unmapped), down_links, smallest
            self._listener.reported(switch, {}, self._problems)

    def _clean(self, keeper: Keeper, cleaning: asyncio.Future[None]) -> bool:
        try:
            if keeper.clean(self._node):
                cleaning.set_result(None)
                return True
        except ConnectionError as refusal:
            self._fail_cleaning(cleaning, str(refusal))
        return False

    def _fail_cleaning(self, cleaning: asyncio.Future[None], cause: str) -> None:
        cleaning.set_exception(ConnectionError(cause))
        self._cleaning = None
        self._wake.set()

    def _rival(self, owner_id: str) -> str | None:
        """The name of the node whose mark the switch bears, unless it has gone or moved to another."""
        owner = _started.get(owner_id)
        if owner is None or owner._database_id not in (None, self._database_id):
            return None
        return owner._node.name

    def _report(self, switch: Switch | None, changes: dict[str, Interface | None], causes: list[str]) -> None:
        problems = tuple(f"{self._node.name}: {cause}" for cause in causes)
        if changes or switch != self._switch or problems != self._problems:
            self._switch, self._problems = switch, problems
            self._listener.reported(switch, changes, problems)

    def _unsettle(self) -> None:
        if self._settled.is_set():
            self._settled.clear()
            self._listener.stirred()
            self._settle_by = time.monotonic() + _SETTLE_SECONDS

    def _finish_syncs(self, count: int) -> None:
        for done in self._syncs[:count]:
            if not done.done():
                done.set_result(None)
        del self._syncs[:count]


# By node id. Two addresses can lead to one switch, which shows only once both are connected.
_started: dict[str, NodeDatabase] = {}


def _cause(error: OSError) -> str:
    if error.errno == errno.EHOSTUNREACH:  # a dead host gives this and a timeout by turns
        return "it does not answer"
    return os.strerror(error.errno).lower() if error.errno else str(error) or "it does not answer"
