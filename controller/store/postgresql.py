"""Connections to PostgreSQL that give up on a server that has stopped answering."""

import math
from typing import Any

import psycopg
import sqlalchemy as sa

# With several hosts, a silent one must not keep the others waiting, and a replica is no use.
_AMONG_SEVERAL = {"connect_timeout": 2, "target_session_attrs": "read-write"}


class _ImpatientConnection(psycopg.Connection[Any]):
    """A frozen server keeps its socket open and enforces no timeout, so the client must."""

    patience: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        if timeout is not None:
            return super().wait(gen, interval, timeout)
        try:
            return super().wait(gen, interval, self.patience)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer in {self.patience} s") from None


def open_postgresql(
    address: sa.URL, timeout: float, longest_pause: float, options: dict[str, Any]
) -> sa.Engine:
    engine = sa.create_engine(address.set(drivername="postgresql+psycopg"), pool_pre_ping=True, **options)

    @sa.event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: Any, parameters: Any) -> _ImpatientConnection:
        several = _AMONG_SEVERAL if "," in str(parameters.get("host")) else {}
        parameters = {"connect_timeout": math.ceil(timeout), **several, **parameters, "autocommit": True}
        connection = _ImpatientConnection.connect(*arguments, **parameters)
        connection.patience = timeout
        # The first frees the writers' lock if this process freezes while it holds it.
        idle = int(longest_pause * 1000)
        connection.execute(f"SET idle_in_transaction_session_timeout = {idle}; SET synchronous_commit = on")
        return connection

    return engine
