"""What one caller sees of some collections: all at first, and then what the journal says has changed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from controller.model.declaration import KINDS, Kind
from controller.model.errors import Forgotten, Malformed
from controller.model.resource import Resource
from controller.model.values import Integer
from controller.services.caller import Caller
from controller.services.feed import Feed, JournalPage
from controller.services.service import Context, Registry
from controller.services.validation import parse
from controller.services.views import ApiView, render
from controller.settings import Settings
from controller.store.store import Store
from controller.store.transaction import Condition, Transaction

_EVENTS_A_BATCH = 100
MOST_SHARED = 10_000


@dataclass(frozen=True)
class Change:
    kind: Kind
    id: str
    # None once the caller cannot see it.
    view: ApiView | None


@dataclass(frozen=True)
class Batch:
    events: Sequence[Change]
    # Set on the last batch of a round, which is empty only if the round is.
    revision: int | None = None


def watchable(registry: Registry) -> dict[str, type[Resource]]:
    """By the collection's name. A view has no entries in the journal."""
    listed = (KINDS[model] for model, service in registry.services.items() if "list" in service.operations)
    return {kind.plural: kind.model for kind in listed if not kind.view}


class Watcher:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        registry: Registry,
        caller: Caller,
        names: Collection[str],
        feed: Feed | None = None,
    ) -> None:
        models, names = watchable(registry), dict.fromkeys(names)
        if unknown := [name for name in names if name.lower() not in models]:
            raise Malformed(f"{unknown[0]!r} cannot be watched. These can: {', '.join(models)}.")
        self._settings, self._store, self._registry, self._caller = settings, store, registry, caller
        self._models = list(dict.fromkeys(models[name.lower()] for name in names or models))
        self._feed = feed or Feed(store, 0)
        self._revision: int | None = None
        # What the caller holds of other projects. It can come into view, or leave, with no change of its own.
        self._shared: dict[type[Resource], set[str]] = {model: set() for model in self._models}
        self._resuming = False

    def resume(self, revision: int, shared: Collection[str]) -> None:
        if len(shared) > MOST_SHARED:
            message = f"A watch resumes with at most {MOST_SHARED} in `shared`. Watch with no revision."
            raise Forgotten("TooMuchShared", message)
        self._revision, self._resuming = parse(Integer, revision, "revision"), True
        held = {KINDS[model].plural: ids for model, ids in self._shared.items()}
        for each in shared:
            name, _, id_ = each.lower().partition("/")
            if name not in held or not id_:
                raise Malformed(f"{each!r} is not COLLECTION/ID of a collection that is watched.")
            held[name].add(id_)

    def catch_up(self) -> Iterator[Batch]:
        """A round for each page of the journal. Each step blocks, and none leaves a transaction open.

        A resource is read after the round's revision, so it may be newer. The next round then repeats it.
        """
        while True:
            page = (
                self._feed.since(self._revision) if self._revision else JournalPage(self._store.head(), None)
            )
            events: list[Change] = []
            for model in self._models:
                for event in self._events(model, page):
                    if len(events) == _EVENTS_A_BATCH:
                        yield Batch(events)
                        events = []
                    events.append(event)
            self._revision, self._resuming = page.revision, False
            yield Batch(events, page.revision)
            if page.is_latest:
                return

    def _events(self, model: type[Resource], page: JournalPage) -> Iterator[Change]:
        kind, held, touched = KINDS[model], self._shared[model], (page.touched or {}).get(model, {})
        sees_all, grounds = self._sight[model]
        shared = held
        if not sees_all and (page.touched is None or self._resuming or not grounds.isdisjoint(page.kinds)):
            foreign = page.once((self._caller, model), partial(self._ids, model, foreign=True))
            shared = self._shared[model] = set(foreign)
        came, gone = (set(), set()) if shared is held else (shared - held, held - shared)
        if page.touched is None:
            wanted = list(self._ids(model, foreign=False))
        else:
            wanted = [id_ for id_, last_owner in touched.items() if last_owner is None]
            wanted += sorted(came - touched.keys())
        for start in range(0, len(wanted), _EVENTS_A_BATCH):
            ids = tuple(wanted[start : start + _EVENTS_A_BATCH])
            read = partial(self._views, model, ids)
            found = page.once((self._caller, model, ids), read) if len(ids) == len(wanted) else read()
            if not sees_all:
                gone |= shared.intersection(ids) - found.keys()
                shared |= {id_ for id_, (owner, _) in found.items() if owner != self._caller.project_id}
            yield from (Change(kind, view["id"], view) for _, view in found.values())
        for id_, last_owner in touched.items():
            was_seen = sees_all or last_owner == self._caller.project_id or id_ in shared
            if last_owner is not None and was_seen:
                gone.add(id_)
        shared -= gone
        yield from (Change(kind, id_, None) for id_ in gone)

    def _ids(self, model: type[Resource], foreign: bool) -> Sequence[str]:
        with self._store.reading() as tx:
            service = self._context(tx).service(model)
            columns = service.table.c
            ids = sa.select(columns.id).where(service.visible()).order_by(columns.key)
            return tx.scalars(ids.where(columns.project_id != self._caller.project_id) if foreign else ids)

    def _views(self, model: type[Resource], ids: Sequence[str]) -> dict[str, tuple[str, ApiView]]:
        """Of those that the caller sees, the project and the view."""
        with self._store.reading() as tx:
            service = self._context(tx).service(model)
            found = service.find(service.table.c.id.in_(ids))
            views = render(service, found) if found else []
        return {each.id: (each.project_id, view) for each, view in zip(found, views, strict=True)}

    def _context(self, tx: Transaction) -> Context:
        return Context(self._caller, tx, self._settings, self._registry)

    @cached_property
    def _sight(self) -> dict[type[Resource], tuple[bool, set[str]]]:
        """By model: whether the caller sees all, and the other tables that decide what it sees."""
        with self._store.reading() as tx:
            conditions = {model: self._context(tx).service(model).visible() for model in self._models}
        return {
            model: (isinstance(visible, sa.True_), _tables_in(visible) - {KINDS[model].plural})
            for model, visible in conditions.items()
        }


def _tables_in(condition: Condition) -> set[str]:
    columns = (each for each in visitors.iterate(condition) if isinstance(each, sa.Column))
    return {column.table.name for column in columns}
