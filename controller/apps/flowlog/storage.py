"""Writes, trims and searches the stored entries."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson
import sqlalchemy as sa

from controller.apps.flowlog.entries import FlowLogEntry
from controller.apps.flowlog.model import LEFT_OUT
from controller.apps.flowlog.tables import ENTRIES
from controller.store.transaction import Condition, Transaction

_ROWS_A_DELETE = 5000
_SECONDS_A_DAY = 86400


def append(tx: Transaction, entries: Sequence[FlowLogEntry]) -> None:
    """Ids are times in microseconds. Only the leader writes, so they are in commit order."""
    newest = tx.execute(sa.select(sa.func.max(ENTRIES.c.id))).scalar() or 0
    first = max(newest + 1, time.time_ns() // 1000)
    rows = [
        {
            "id": id_,
            "project_id": each.project_id,
            "port_id": each.port.id if each.port else "",
            "event": each.event,
            "entry": orjson.dumps(replace(each, id=id_)).decode(),
        }
        for id_, each in enumerate(entries, first)
    ]
    tx.execute(sa.insert(ENTRIES), rows)


def keep_newest(tx: Transaction, project_id: str, most: int) -> None:
    own = ENTRIES.c.project_id == project_id
    newest_first = sa.select(ENTRIES.c.id).where(own).order_by(ENTRIES.c.id.desc())
    if edge := tx.execute(newest_first.offset(most).limit(1)).scalar():
        tx.execute(sa.delete(ENTRIES).where(own, ENTRIES.c.id <= edge))


def expired(tx: Transaction, days: float) -> Sequence[int]:
    """The ids of some of them."""
    edge = int((time.time() - days * _SECONDS_A_DAY) * 1e6)
    return tx.scalars(sa.select(ENTRIES.c.id).where(ENTRIES.c.id < edge).order_by("id").limit(_ROWS_A_DELETE))


def delete_up_to(tx: Transaction, id_: int) -> None:
    tx.execute(sa.delete(ENTRIES).where(ENTRIES.c.id <= id_))


def project_of_port(tx: Transaction, port_id: str) -> str | None:
    """The port may be gone."""
    return tx.execute(sa.select(ENTRIES.c.project_id).where(ENTRIES.c.port_id == port_id).limit(1)).scalar()


def search(
    tx: Transaction,
    *,
    project_id: str | None,
    port_id: str | None,
    event: str | None,
    after: int | None,
    before: int | None,
    limit: int,
) -> list[Any]:
    """Newest first. With `after` they are the next ones, and otherwise the last."""
    column, conditions = ENTRIES.c, list[Condition]()
    conditions += [] if project_id is None else [column.project_id == project_id]
    conditions += [] if port_id is None else [column.port_id.in_([port_id, ""])]
    conditions += [column.event.in_([event, LEFT_OUT])] if event else []
    conditions += [] if after is None else [column.id > after]
    conditions += [] if before is None else [column.id < before]
    order = column.id.desc() if after is None else column.id.asc()
    found = tx.scalars(sa.select(column.entry).where(*conditions).order_by(order).limit(limit))
    return [orjson.Fragment(each) for each in (found if after is None else reversed(found))]
