"""Connections to PostgreSQL that give up on a server that has stopped answering."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import psycopg
import sqlalchemy as sa

# With several hosts, a silent one must not keep the others waiting.
_AMONG_SEVERAL = {"connect_timeout": 2}
# A replica would show revoked tokens, and a history that a failover may lose.
_ALWAYS = {"autocommit": True, "target_session_attrs": "read-write"}
# No server restarts this quickly, so a connection that has just answered is not pinged before its next use.
_FRESH_SECONDS = 0.05
_TIMELINE = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"


class _ImpatientConnection(psycopg.Connection[Any]):
    """A frozen server keeps its socket open and enforces no timeout, so the client must."""

    patience: float | None = None
    returned_at = 0.0

    def ask(self, query: str) -> Any:
        return next(self.execute(query, prepare=False))[0]

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.patience)
        except psycopg.OperationalError:
            if self.info.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                raise  # the server has answered, or hung up
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {self.patience} s") from None


def open_postgresql(
    address: sa.URL, timeout: float, longest_pause: float, options: dict[str, Any]
) -> sa.Engine:
    engine = sa.create_engine(address.set(drivername="postgresql+psycopg"), pool_use_lifo=True, **options)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, record: Any, arguments: Any, parameters: Any) -> _ImpatientConnection:
        several = _AMONG_SEVERAL if "," in str(parameters.get("host")) else {}
        parameters = {"connect_timeout": math.ceil(timeout), **several, **parameters, **_ALWAYS}
        dial = partial(_dial, timeout, arguments, parameters)
        connection = dial()
        try:
            _require_own_session(connection, dial)
            record.info["failovers"] = int(connection.ask(_TIMELINE), 16) - 1
            # The first frees the writers' lock if this process freezes while it holds it.
            idle = f"SET idle_in_transaction_session_timeout = {int(longest_pause * 1000)}"
            connection.execute(f"{idle}; SET synchronous_commit = on")
        except psycopg.Error:
            connection.close()
            raise
        return connection

    @sa.event.listens_for(engine, "checkin")
    def note_return(connection: _ImpatientConnection | None, _: object) -> None:
        if connection:
            connection.returned_at = time.monotonic()

    @sa.event.listens_for(engine, "checkout")
    def ping(connection: _ImpatientConnection, *_: object) -> None:
        try:
            if 0 < connection.returned_at < time.monotonic() - _FRESH_SECONDS:
                connection.execute(";", prepare=False)
        except psycopg.Error as error:
            raise sa.exc.InvalidatePoolError from error

    return engine


def _dial(patience: float, arguments: Any, parameters: Any) -> _ImpatientConnection:
    connection = _ImpatientConnection.connect(*arguments, **parameters)
    connection.patience = patience
    return connection


def _require_own_session(connection: _ImpatientConnection, dial: Callable[[], _ImpatientConnection]) -> None:
    """The leader's lock, notifications and prepared statements all belong to a session."""
    whose = "SELECT pg_backend_pid()"
    if (own := connection.ask(whose)) == connection.info.backend_pid:
        return  # a pooler makes up the number that it gives its clients
    with closing(dial()) as other:
        pids = [each.ask(whose) for each in (connection, other, other, connection)]
    if [pid == own for pid in pids] != [True, False, False, True]:
        raise psycopg.OperationalError(
            "it is behind pgbouncer or a like pooler with transaction pooling, and Baryon needs a session of "
            "its own. Connect to PostgreSQL itself, or set pool_mode = session"
        )
