"""The journal's revisions. None is used twice, even after a restore or a failover has lost some."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from controller.store.locks import JOURNAL_LOCK, run
from controller.store.tables import journal

# Where PostgreSQL tells other processes of a commit.
CHANNEL = "baryon"
_LAST = sa.func.max(journal.c.revision)
_HEAD = sa.select(sa.func.coalesce(_LAST, 0))
_NOW = sa.bindparam("now", type_=sa.BigInteger)
_NEXT = sa.select(sa.case((_LAST >= _NOW, _LAST + 1), else_=_NOW))
_APPEND = sa.insert(journal).values(revision=_NEXT.scalar_subquery())
# The reader's own entry comes too, without its contents: it shows that nothing since was trimmed or lost.
_SINCE = (
    sa.select(journal.c.revision, sa.case((journal.c.revision > sa.bindparam("since"), journal.c.changes)))
    .where(journal.c.revision >= sa.bindparam("since"))
    .order_by(journal.c.revision)
)
_PAGE_ENTRIES, _PAGE_BYTES = 1000, 2**20
_SIZE = sa.func.length(journal.c.changes)
_PAGE = (
    sa.select(journal.c.revision, _SIZE)
    .where(journal.c.revision > sa.bindparam("since"))
    .order_by(journal.c.revision)
    .limit(_PAGE_ENTRIES)
)


def _offset(connection: sa.Connection) -> int:
    """A failover changes every revision: a reader at one that survived may have seen rows that did not."""
    return int(connection.info.get("failovers", 0)) << 32


def head(connection: sa.Connection) -> int:
    """The newest revision, or 0."""
    stored: int = connection.execute(_HEAD).scalar_one()
    return stored and stored + _offset(connection)


def append(connection: sa.Connection, changes: bytes) -> None:
    """A revision is the time in microseconds, since a count would start again where history was lost."""
    connection.execute(_APPEND, {"changes": changes, "now": time.time_ns() // 1000})


def append_and_commit(connection: sa.Connection, changes: bytes, first: str) -> None:
    """On PostgreSQL, where writers run at once. In one message, so that the lock never waits for a client.

    The statement `first` goes with it, and runs before the lock is taken.
    """
    run(
        connection,
        f"{first}SELECT pg_advisory_xact_lock({JOURNAL_LOCK}); INSERT INTO journal (revision, changes) "
        f"SELECT greatest(max(revision) + 1, {time.time_ns() // 1000}), decode('{changes.hex()}', 'hex') "
        f"FROM journal; NOTIFY {CHANNEL}; COMMIT",
    )


def trim(connection: sa.Connection, length: int, size: int) -> None:
    """Keep what a reader needs who is at most this many entries, and this many bytes, behind."""
    newest = sa.select(journal.c.revision, _SIZE).order_by(journal.c.revision.desc()).limit(length + 1)
    if sizes := connection.execute(newest).all():
        # Another writer may be trimming too, and is not waited for.
        old = sa.select(journal.c.revision).where(journal.c.revision < _last_needed(sizes, size))
        free = old.with_for_update(skip_locked=True)
        connection.execute(sa.delete(journal).where(journal.c.revision.in_(free)))


def _last_needed(sizes: Sequence[Any], size: int) -> int:
    """The revision of the first entry that passes the size, or else of the last. Never that of the first."""
    for count, (revision, length) in enumerate(sizes):
        if (size := size - length) < 0 and count:
            return int(revision)
    return int(sizes[-1][0])


def since(connection: sa.Connection, revision: int, paged: bool = False) -> tuple[int, list[bytes]] | None:
    """The entries after a revision, and that of the last. None if the journal does not have it."""
    if not revision:
        return None if head(connection) else (0, [])
    offset, statement = _offset(connection), _SINCE
    start = {"since": revision - offset}
    if paged:
        sizes = connection.execute(_PAGE, start).all()
        end = _last_needed(sizes, _PAGE_BYTES) if sizes else revision - offset
        statement = _SINCE.where(journal.c.revision <= end)
    entries = connection.execute(statement, start).all()
    if not entries or entries[0].revision + offset != revision:
        return None
    return entries[-1].revision + offset, [entry for _, entry in entries if entry]


def has_trimmed(connection: sa.Connection, revision: int) -> bool:
    """Whether a revision that it does not have is merely too old."""
    oldest: int | None = connection.scalar(sa.select(sa.func.min(journal.c.revision)))
    return oldest is not None and revision < oldest + _offset(connection)
