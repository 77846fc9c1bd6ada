"""Reads whole tables. It works by column, so that the loops over their many rows run in C."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

import sqlalchemy as sa

from controller.model.record import Record
from controller.store.codec import converters
from controller.store.tables import table_of

_ROWS_AT_ONCE = 2000


def load(connection: sa.Connection, models: Iterable[type[Record]]) -> Iterator[Record]:
    # Ids and names recur in many records, and are kept once.
    texts: dict[str, str] = {}
    for model in models:
        table = table_of(model)
        for rows in connection.execute(sa.select(table)).partitions(_ROWS_AT_ONCE):
            records = [object.__new__(model) for _ in rows]
            for name, column in zip(map(str, table.c.keys()), zip(*rows, strict=True), strict=True):
                values: Iterable[Any] = column
                if convert := converters(model).get(name):
                    values = [value if value is None else convert(value) for value in column]
                elif isinstance(table.c[name].type, sa.String):
                    values = map(texts.setdefault, column, column)
                deque(map(object.__setattr__, records, repeat(name), values), maxlen=0)
            yield from records
