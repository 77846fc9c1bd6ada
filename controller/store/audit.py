"""The audit trail's rows. They are not journalled, and a write appends its own in its transaction."""

from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import Any, Protocol

import orjson
import sqlalchemy as sa

from controller.store.locks import run
from controller.store.tables import audit
from controller.store.transaction import Transaction

Row = dict[str, Any]

# A writer that is slow to prepare a statement is taken for frozen.
_ROWS_A_STATEMENT = 1000
_INSERT = sa.insert(audit)


class Recorder(Protocol):
    def rows_for(self, tx: Transaction) -> Iterable[Row]:
        """Asked just before a transaction that has changed something commits."""

    def note_commit(self) -> None: ...


# Set while a request is served, so that no route can write without leaving a record.
recorder: ContextVar[Recorder | None] = ContextVar("recorder", default=None)


def append(connection: sa.Connection, rows: Iterable[Row], defer: bool = False) -> str:
    """With `defer`, on PostgreSQL, the last statement is returned, for the caller to send with its commit."""
    statement = ""
    for part in _in_parts(iter(rows)):
        if connection.dialect.name == "sqlite":
            connection.execute(_INSERT, part)
            continue
        if statement:
            run(connection, statement)
        text = f"CAST(convert_from(decode('{orjson.dumps(part).hex()}', 'hex'), 'UTF8') AS json)"
        statement = f"INSERT INTO audit SELECT * FROM json_populate_recordset(CAST(NULL AS audit), {text});"
    if statement and not defer:
        run(connection, statement)
    return statement if defer else ""


def id_at(seconds: float) -> str:
    """Ids begin with their time, so this sorts between those before and after the moment."""
    return f"{max(0, int(seconds * 10**6)):016x}"


def accounts_over(tx: Transaction, size: int) -> Sequence[str]:
    return tx.scalars(
        sa.select(audit.c.account).group_by(audit.c.account).having(sa.func.sum(audit.c.size) > size)
    )


def beyond(tx: Transaction, account: str, size: int) -> sa.ColumnElement[bool]:
    """The account's rows that are older than its newest `size` bytes. The newest of all always stays."""
    newer = sa.func.sum(audit.c.size).over(order_by=audit.c.id.desc()).label("newer")
    sums = sa.select(audit.c.id, audit.c.size, newer).where(audit.c.account == account).subquery()
    [last] = tx.scalars(
        sa.select(sa.func.max(sums.c.id)).where(sums.c.newer > size, sums.c.newer > sums.c.size)
    )
    return (audit.c.account == account) & (audit.c.id <= (last or ""))


def oldest(tx: Transaction, condition: sa.ColumnElement[bool]) -> Sequence[str]:
    return tx.scalars(sa.select(audit.c.id).where(condition).order_by(audit.c.id).limit(_ROWS_A_STATEMENT))


def delete(connection: sa.Connection, ids: Sequence[str]) -> None:
    """Another process may be trimming too, and is not waited for."""
    free = sa.select(audit.c.id).where(audit.c.id.in_(ids)).with_for_update(skip_locked=True)
    connection.execute(sa.delete(audit).where(audit.c.id.in_(free)))


def _in_parts(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while part := list(islice(rows, _ROWS_A_STATEMENT)):
        yield part
