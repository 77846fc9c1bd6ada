"""Which controller leads. The database's clock and locks decide, so the controllers' own need not agree."""

import math
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import sqlalchemy as sa

from controller.store.database import LONGEST_PAUSE_SECONDS, Database
from controller.store.errors import StoreUnavailable
from controller.store.home import Identity, require_home
from controller.store.journal import CHANNEL
from controller.store.locks import WRITERS_LOCK, holding
from controller.store.tables import controllers, leadership

LEASE_SECONDS = 3.0
# A controller that has been silent for this long is no longer one that switches should dial.
MEMBERSHIP_SECONDS = 24 * 3600.0
HEARTBEAT_SECONDS = 1.0
# A process that only serves the API has a row among the controllers, with this and its URL as `openflow`.
API_PREFIX = "api "

_NOW = "extract(epoch FROM clock_timestamp())::float8"
_OPEN = sa.text("INSERT INTO leadership VALUES (1, 0, '', 0) ON CONFLICT DO NOTHING")
HEARTBEAT = sa.text(
    f"INSERT INTO controllers (openflow, rest, settings, seen) VALUES (:openflow, :rest, :settings, {_NOW}) "
    "ON CONFLICT (openflow) DO UPDATE SET rest = excluded.rest, settings = excluded.settings, "
    "seen = excluded.seen RETURNING seen"
)
_TWIN = sa.text(
    "SELECT 1 FROM controllers WHERE openflow = :openflow AND seen > :mine "
    f"AND seen > {_NOW} - {LEASE_SECONDS}"
)
_MEMBERS = sa.text(
    f"SELECT openflow, rest, settings, {_NOW} - seen FROM controllers WHERE seen > {_NOW} - :span "
    "ORDER BY openflow"
)
RUNNING = sa.text(f"SELECT count(*) FROM controllers WHERE seen > {_NOW} - {LEASE_SECONDS}")
# A leader's session holds a lock named by its generation. A killed one loses it at once, and a frozen one
# keeps it until its lease has run out.
LOOK = sa.text(
    f"SELECT generation, holder, expires > {_NOW} AND NOT pg_try_advisory_xact_lock_shared(generation), "
    f"{_NOW} FROM leadership"
)
# A replica that has been promoted has the leader's row, but not its lock.
IN_FORCE = sa.text("SELECT generation FROM leadership WHERE NOT pg_try_advisory_xact_lock_shared(generation)")
FORGET_SILENT = sa.text(f"DELETE FROM controllers WHERE seen <= {_NOW} - {LEASE_SECONDS}")
FORGET_SILENT_APIS = sa.text(
    f"DELETE FROM controllers WHERE openflow IN (SELECT openflow FROM controllers WHERE seen <= {_NOW} - 60 "
    f"AND starts_with(openflow, '{API_PREFIX}') FOR UPDATE SKIP LOCKED)"
)
_LOCK, _UNLOCK = sa.text("SELECT pg_advisory_lock(:generation)"), sa.text("SELECT pg_advisory_unlock_all()")
_TAKE = sa.text(
    f"UPDATE leadership SET generation = :new, holder = :holder, expires = {_NOW} + :span "
    f"WHERE generation = :old AND (expires <= {_NOW} OR pg_try_advisory_xact_lock_shared(generation))"
)
_RENEW = sa.text(f"UPDATE leadership SET expires = {_NOW} + :span WHERE generation = :generation")
# The server's own timeout runs only from a reply that ends a statement to the client's next message. A writer
# that froze or was cut off within a batch, or just after one, would keep its turn for ever.
_EVICT = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Client' "
    f"AND state_change < clock_timestamp() - interval '{LONGEST_PAUSE_SECONDS} s' "
    f"AND pid IN ({holding(WRITERS_LOCK)})"
)


@dataclass(frozen=True, slots=True)
class ControllerInfo:
    """A controller, by the addresses that switches and other controllers reach it at."""

    openflow: str
    rest: str
    # As JSON, those of its settings that all must have alike.
    settings: str = field(default="{}", compare=False)
    silent_seconds: float = field(default=0.0, compare=False)

    @property
    def alive(self) -> bool:
        return self.silent_seconds < LEASE_SECONDS


@dataclass(frozen=True, slots=True)
class Tally:
    generation: int
    # The leader's `openflow`, or "" while there is none.
    leader: str
    members: tuple[ControllerInfo, ...]
    # For how long from the start of the round this controller may lead. Zero if it does not.
    lease_seconds: float
    # The running processes that only serve the API.
    apis: tuple[ControllerInfo, ...] = ()


def read_members(connection: sa.Connection) -> tuple[tuple[ControllerInfo, ...], tuple[ControllerInfo, ...]]:
    """A tally's `members` and `apis`."""
    found = [ControllerInfo(*row) for row in connection.execute(_MEMBERS, {"span": MEMBERSHIP_SECONDS})]
    apis = [each for each in found if each.openflow.startswith(API_PREFIX)]
    return tuple(each for each in found if each not in apis), tuple(each for each in apis if each.alive)


def _next_generation(previous: int, now: float) -> int:
    """A time, so that it still grows for the switches after an old backup is restored."""
    return max(previous + 1, int(now * 1000))


class SoleElection:
    """SQLite has one controller, which a lock on the file ensures."""

    round_seconds = 1.0

    def __init__(self, database: Database, me: ControllerInfo) -> None:
        self._database, self._me = database, me
        self._generation = 0
        self.identity: Identity | None = None

    def hold_round(self, stand: bool) -> Tally:
        with self._database.connect() as connection:
            self.identity = require_home(connection, self._database.name)
        if not self._generation:
            with self._database.writing() as connection:
                previous = connection.execute(
                    sa.delete(leadership).returning(leadership.c.generation)
                ).scalar()
                generation = _next_generation(previous or 0, time.time())
                connection.execute(sa.insert(leadership).values((1, generation, self._me.openflow, 0)))
                connection.execute(sa.delete(controllers))
            self._generation = generation
        return Tally(self._generation, self._me.openflow, (self._me,), float("inf"))

    def wait_for_commit(self, seconds: float) -> bool:
        time.sleep(min(seconds, SharedElection.round_seconds))
        return False

    def close(self) -> None:
        pass


class SharedElection:
    """On PostgreSQL. Any call may raise StoreUnavailable, after which `close` starts it afresh."""

    round_seconds = 0.1

    def __init__(self, database: Database, me: ControllerInfo) -> None:
        self._database, self._me = database, me
        self._session = ExitStack()
        self._connection: sa.Connection | None = None
        self._held = 0
        self._members: tuple[ControllerInfo, ...] = ()
        self._apis: tuple[ControllerInfo, ...] = ()
        self._next_heartbeat, self._last_heartbeat = 0.0, math.inf
        self.identity: Identity | None = None

    def hold_round(self, stand: bool) -> Tally:
        """Renew the lease, or take it if it is free. With `stand` false, give it up instead."""
        with self._database.failures():
            if self._connection is None:
                self._connection = self._session.enter_context(self._database.session())
                self._connection.exec_driver_sql(f"LISTEN {CHANNEL}")
                self._run(_OPEN)
            self._beat()
            if self._held and stand and self._run(_RENEW, generation=self._held, span=LEASE_SECONDS).rowcount:
                return Tally(self._held, self._me.openflow, self._members, LEASE_SECONDS, self._apis)
            if self._held:
                self._held = 0
                self._run(_UNLOCK)
            generation, holder, taken, now = self._run(LOOK).one()
            if stand and not taken and self._take(generation, _next_generation(generation, now)):
                return Tally(self._held, self._me.openflow, self._members, LEASE_SECONDS, self._apis)
            return Tally(generation, holder if taken else "", self._members, 0, self._apis)

    def wait_for_commit(self, seconds: float) -> bool:
        """Whether any controller committed a change meanwhile."""
        if self._connection is None:
            return False
        with self._database.failures():
            driver: Any = self._connection.connection.driver_connection
            return bool(list(driver.notifies(timeout=seconds, stop_after=1)))

    def close(self) -> None:
        """Ending the session frees the lease."""
        self._connection, self._held, self._next_heartbeat = None, 0, 0.0
        self._session.close()

    def _take(self, old: int, new: int) -> bool:
        self._run(_LOCK, generation=new)
        if self._run(_TAKE, old=old, new=new, holder=self._me.openflow, span=LEASE_SECONDS).rowcount:
            self._held = new
        else:
            self._run(_UNLOCK)
        return bool(self._held)

    def _beat(self) -> None:
        if self._connection and time.monotonic() >= self._next_heartbeat:
            self.identity = require_home(self._connection, self._database.name)
            self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
            me = self._me
            if not self._held and self._run(_TWIN, openflow=me.openflow, mine=self._last_heartbeat).first():
                raise StoreUnavailable(
                    f"Another running controller has the address {me.openflow}. "
                    "Give each its own `advertised_openflow`."
                )
            self._last_heartbeat = self._run(HEARTBEAT, **asdict(me)).scalar_one()
            self._run(_EVICT)
            self._members, self._apis = read_members(self._connection)

    def _run(self, statement: sa.TextClause, **parameters: object) -> Any:
        assert self._connection is not None
        return self._connection.execute(statement, parameters)
