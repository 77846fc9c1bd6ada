"""The session of a process that only serves the API. It hears of commits, and sees who leads."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

import orjson
import sqlalchemy as sa

from controller.store.database import Database
from controller.store.election import (
    API_PREFIX,
    FORGET_SILENT_APIS,
    HEARTBEAT,
    HEARTBEAT_SECONDS,
    LOOK,
    ControllerInfo,
    SharedElection,
    Tally,
    read_members,
)
from controller.store.errors import DatabaseIsCopy
from controller.store.home import require_home
from controller.store.journal import CHANNEL

_COSTS_CHANNEL = "baryon_costs"
_TELL_COSTS = sa.text(f"SELECT pg_notify('{_COSTS_CHANNEL}', unnest(CAST(:payloads AS text[])))")


@dataclass
class News:
    committed: bool = False
    # By project, the seconds that the leader has spent on planning.
    costs: dict[str, float] = field(default_factory=dict)


def tell_costs(connection: sa.Connection, costs: Mapping[str, float]) -> None:
    connection.execute(_TELL_COSTS, {"payloads": [orjson.dumps(each).decode() for each in costs.items()]})


class Observer:
    """For one thread. `listen` may raise StoreUnavailable, after which `close` starts it afresh."""

    def __init__(self, database: Database, rest: str, settings: str) -> None:
        self._database, self._me = database, ControllerInfo(API_PREFIX + rest, rest, settings)
        self._session = ExitStack()
        self._connection: sa.Connection | None = None
        self._next_look = self._next_heartbeat = 0.0
        self.tally = Tally(0, "", (), 0)
        # Why no controller may lead on this database.
        self.copy: DatabaseIsCopy | None = None

    def listen(self) -> News:
        """Returns at the first news, or when it is time to look again who leads."""
        news = News()
        with self._database.failures():
            if self._connection is None:
                self._connection = self._session.enter_context(self._database.session())
                self._connection.exec_driver_sql(f"LISTEN {CHANNEL}; LISTEN {_COSTS_CHANNEL}")
            if time.monotonic() >= self._next_look:
                self._look(self._connection)
            driver: Any = self._connection.connection.driver_connection
            for notice in driver.notifies(timeout=max(self._next_look - time.monotonic(), 0), stop_after=1):
                if notice.channel == CHANNEL:
                    news.committed = True
                else:
                    project_id, seconds = orjson.loads(notice.payload)
                    news.costs[project_id] = news.costs.get(project_id, 0) + seconds
        return news

    def close(self) -> None:
        self._connection, self._next_heartbeat, self.tally = None, 0.0, Tally(0, "", (), 0)
        self._session.close()

    def _look(self, connection: sa.Connection) -> None:
        generation, holder, taken, _ = connection.execute(LOOK).first() or (0, "", False, 0)
        members, apis = self.tally.members, self.tally.apis
        if time.monotonic() >= self._next_heartbeat or generation != self.tally.generation:
            self._beat(connection)
            members, apis = read_members(connection)
        self.tally = Tally(generation, holder if taken else "", members, 0, apis)
        self._next_look = time.monotonic() + SharedElection.round_seconds

    def _beat(self, connection: sa.Connection) -> None:
        self._next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        connection.execute(HEARTBEAT, asdict(self._me))
        connection.execute(FORGET_SILENT_APIS)
        try:
            require_home(connection, self._database.name)
            self.copy = None
        except DatabaseIsCopy as error:
            self.copy = error
