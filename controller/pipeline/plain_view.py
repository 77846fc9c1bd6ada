"""A view of records that its caller gathered, to run a rule outside the planner."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from controller.model.record import Record
from controller.pipeline.program import Index, R, View


class PlainView(View):
    def __init__(self) -> None:
        self.records: dict[type[Record], dict[str, Any]] = defaultdict(dict)
        self._filed: dict[Index[Any], dict[Hashable, set[str]]] = {}

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            self.records[type(record)][record.id] = record
        self._filed.clear()

    def get(self, model: type[R], record_id: str) -> R | None:
        return self.records[model].get(record_id)

    def find(self, index: Index[R], key: Hashable) -> list[str]:
        if index not in self._filed:
            filed = self._filed[index] = defaultdict(set)
            for record in self.records[index.model].values():
                for each in index.keys(record):
                    filed[each].add(index.value(record))
        return sorted(self._filed[index][key])
