"""The advisory locks by which writers of all processes take turns on PostgreSQL. Each lasts a transaction.

They are taken in this order, so there is no deadlock:

1. The names of the writer's scope, if it has one.
2. _REQUESTS_LOCK, by requests. They queue here, so the engine waits only for those that are running.
3. WRITERS_LOCK. Like the last, it is shared by writers that have a scope, and exclusive for any other.
4. What a writer with a scope finds that it needs as well, such as a project's quota.
5. JOURNAL_LOCK, from the journal's entry to the commit.
"""

import hashlib
from collections.abc import Collection

import sqlalchemy as sa

from controller.store.writer_queue import Rank, Writer

WRITERS_LOCK, _REQUESTS_LOCK, JOURNAL_LOCK = 9696, 9698, 9699
# These two exclude nobody. They show other processes which sessions are urgent, and which are a leader's.
_URGENCY_LOCK, _LEADER_LOCK = 9697, 9700
# A frozen process would be given a lock once for each of its sessions that waits for it.
_LATE_WAIT_MS = 1000


def holding(key: int, granted: bool = True) -> str:
    """A query for the sessions that hold a lock, or that wait for it."""
    return (
        "SELECT pid FROM pg_locks WHERE locktype = 'advisory' "
        "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
        f"AND (classid, objid, granted) = (0, {key}, {granted})"
    )


IS_URGENTLY_WANTED = sa.text(
    f"SELECT EXISTS ({holding(_URGENCY_LOCK)} INTERSECT {holding(WRITERS_LOCK, granted=False)})"
)
END_LEADERS_WRITES = sa.text(f"SELECT pg_terminate_backend(pid) FROM ({holding(_LEADER_LOCK)}) AS writers")


def run(connection: sa.Connection, statements: str) -> None:
    """As one message. They differ each time, so the driver is kept from parsing and caching them."""
    connection.exec_driver_sql(statements, execution_options={"no_parameters": True})


def begin(writer: Writer) -> str:
    """The statements that start a writer's transaction, and return when its turn has come."""
    shared, calls = writer.scope is not None, []
    if writer.as_leader:
        calls.append(_lock(_LEADER_LOCK, shared=True))
    if writer.rank is Rank.URGENT:
        calls.append(_lock(_URGENCY_LOCK, shared=True))
    calls += _named(writer.scope or ())
    if writer.rank is Rank.REQUEST:
        calls.append(_lock(_REQUESTS_LOCK, shared))
    return "; ".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *calls, _lock(WRITERS_LOCK, shared)])


def take_late(names: Collection[str]) -> str:
    """They fail with LockNotAvailable if the wait is long."""
    limit, no_limit = f"SET LOCAL lock_timeout = {_LATE_WAIT_MS}", "SET LOCAL lock_timeout TO DEFAULT"
    return "; ".join([limit, *_named(names), no_limit])


def _named(names: Collection[str]) -> list[str]:
    """Their keys are negative, unlike those above and a leader's generation."""
    digests = {hashlib.blake2b(name.encode(), digest_size=7).digest() for name in names}
    return [_lock(~int.from_bytes(digest)) for digest in sorted(digests)]


def _lock(key: int, shared: bool = False) -> str:
    return f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}({key})"
