"""What each table does with a packet that none of its flows match."""

from collections.abc import Iterator

from controller.model.derived import Cloud
from controller.pipeline.actions import Drop, Jump
from controller.pipeline.audience import EVERY_NODE, Parcel
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import TABLES, Priority


@app(Cloud)
def table_misses(view: View, cloud: Cloud) -> Iterator[Parcel]:
    for table in TABLES.values():
        if table.miss is not None:
            action = Drop(table.miss) if isinstance(table.miss, Reason) else Jump(TABLES[table.miss])
            yield EVERY_NODE.gets(Flow(table, Match(), action, priority=Priority.MISS))
