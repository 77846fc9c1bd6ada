"""What each table does with a packet that none of its flows match."""

from collections.abc import Iterator

from controller.model.derived import Cloud
from controller.pipeline.actions import Drop, Resubmit
from controller.pipeline.audience import EVERY_NODE, Parcel, users_of
from controller.pipeline.drops import DropReason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import TABLES, Priority


@app(Cloud)
def table_misses(view: View, cloud: Cloud) -> Iterator[Parcel]:
    for table in TABLES.values():
        if table.miss is not None:
            action = Drop(table.miss) if isinstance(table.miss, DropReason) else Resubmit(TABLES[table.miss])
            nodes = users_of(table.plugin) if table.plugin else EVERY_NODE
            yield nodes.gets(Flow(table, Match(), action, priority=Priority.MISS))
