"""What one caller sees of some collections: all at first, and then what the journal says has changed."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from controller.model.declaration import KINDS, Kind
from controller.model.errors import Forgotten, Malformed
from controller.model.resource import Resource
from controller.model.values import Integer
from controller.services.caller import Caller
from controller.services.service import Context, Registry, Service
from controller.services.validation import parse
from controller.services.views import View, render
from controller.settings import Settings
from controller.store.store import Store

_EVENTS_A_BATCH = 100


@dataclass(frozen=True)
class Event:
    kind: Kind
    id: str
    # None once the caller cannot see it.
    view: View | None


@dataclass(frozen=True)
class Batch:
    events: Sequence[Event]
    # Set on the last batch of a round, which is empty only if the round is.
    revision: int | None = None


def watchable(registry: Registry) -> dict[str, type[Resource]]:
    """By the collection's name. A view has no entries in the journal."""
    listed = (KINDS[model] for model, service in registry.services.items() if "list" in service.operations)
    return {kind.plural: kind.model for kind in listed if not kind.view}


class Watcher:
    def __init__(
        self, settings: Settings, store: Store, registry: Registry, caller: Caller, names: Collection[str]
    ) -> None:
        models = watchable(registry)
        if unknown := [name for name in names if name.lower() not in models]:
            raise Malformed(f"{unknown[0]!r} cannot be watched. These can: {', '.join(models)}.")
        self._settings, self._store, self._registry, self._caller = settings, store, registry, caller
        self._models = list(dict.fromkeys(models[name.lower()] for name in names or models))
        self._revision: int | None = None
        # What the caller holds of other projects. It can come into view, or leave, with no change of its own.
        self._shared: dict[type[Resource], set[str]] = {model: set() for model in self._models}
        self._resuming = False

    def resume(self, revision: int, shared: Collection[str]) -> None:
        self._revision, self._resuming = parse(Integer, revision, "revision"), True
        held = {KINDS[model].plural: ids for model, ids in self._shared.items()}
        for each in shared:
            name, _, id_ = each.lower().partition("/")
            if name not in held or not id_:
                raise Malformed(f"{each!r} is not COLLECTION/ID of a collection that is watched.")
            held[name].add(id_)

    def catch_up(self) -> Iterator[Batch]:
        """One round. Each step blocks, and none leaves a transaction open.

        A resource is read after the round's revision, so it may be newer. The next round then repeats it.
        """
        if not self._revision:
            revision, touched = self._store.head(), None
        elif since := self._store.touched_since(self._revision):
            revision, touched = since
        else:
            message = f"Revision {self._revision} is not in the journal. Watch again without one."
            raise Forgotten("RevisionForgotten", message)
        events: list[Event] = []
        if touched is None or self._resuming or any(issubclass(m, Resource) for m in touched):
            for model in self._models:
                for event in self._events(model, None if touched is None else touched.get(model, {})):
                    if len(events) == _EVENTS_A_BATCH:
                        yield Batch(events)
                        events = []
                    events.append(event)
        self._revision, self._resuming = revision, False
        yield Batch(events, revision)

    def _events(self, model: type[Resource], touched: dict[str, str | None] | None) -> Iterator[Event]:
        kind, held = KINDS[model], self._shared[model]
        with self._reading(model) as service:
            ids = sa.select(service.table.c.id).where(service.visible())
            sees_all = isinstance(service.visible(), sa.True_)
            if not sees_all:
                foreign = ids.where(service.table.c.project_id != self._caller.project_id)
                self._shared[model] = set(service.tx.scalars(foreign))
            if touched is None:
                wanted = list(service.tx.scalars(ids.order_by(service.table.c.key)))
            else:
                wanted = [id_ for id_, last_owner in touched.items() if last_owner is None]
                wanted += self._shared[model] - held - touched.keys()
        for start in range(0, len(wanted), _EVENTS_A_BATCH):
            with self._reading(model) as service:
                found = service.find(service.table.c.id.in_(wanted[start : start + _EVENTS_A_BATCH]))
                views = render(service, found)
            if not sees_all:
                self._shared[model] |= {
                    each.id for each in found if each.project_id != self._caller.project_id
                }
            yield from (Event(kind, view["id"], view) for view in views)
        gone = held - self._shared[model]
        for id_, last_owner in (touched or {}).items():
            if last_owner is not None and (sees_all or last_owner == self._caller.project_id):
                gone.add(id_)
        yield from (Event(kind, id_, None) for id_ in gone)

    @contextmanager
    def _reading(self, model: type[Resource]) -> Iterator[Service[Any]]:
        with self._store.reading() as tx:
            yield Context(self._caller, tx, self._settings, self._registry).service(model)
