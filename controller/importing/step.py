"""How one kind is created, brought up to date and removed. Its service applies the usual rules."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from controller.importing.accepting import Acceptor, carried_fields
from controller.importing.inventory import Inventory
from controller.importing.report import Item
from controller.importing.reserving import Reservation
from controller.model.declaration import KINDS, NOBODY
from controller.model.errors import Conflict
from controller.model.resource import Resource
from controller.services.service import Context, Registry
from controller.services.validation import Values


class ImportStep(Acceptor):
    """A kind that a request to create reproduces needs no step of its own."""

    # Of its items in the inventory, if that is not the kind's singular.
    name = ""
    # Of the endpoint in the source's catalog.
    service_type = "network"
    # Whether listing it makes the source create the caller's default one.
    made_when_listed = False
    # Its place among the kinds, besides coming after those that its fields refer to.
    after: tuple[type[Resource], ...] = ()
    before: tuple[type[Resource], ...] = ()
    # For a step that completes what another has created, the kind that it comes right after.
    follows: type[Resource] | None = None
    # For items that the source shows inside another's: that kind, and their field with its id.
    inside: tuple[str, str] | None = None
    # How many are created in one call.
    batch = 1
    # Lists that no update takes, and that need no more checks than their types make.
    set_directly: tuple[str, ...] = ()
    # Those of them that a request to create must not carry.
    set_later: tuple[str, ...] = ()
    # Whether it is disabled when it cannot follow the source.
    closes = False
    # Its lists of the resources that are disabled when it is left out.
    guards: tuple[str, ...] = ()
    # The kind of what `reserve` makes.
    holder: type[Resource] = Resource

    def __init__(self, inventory: Inventory) -> None:
        super().__init__()
        self.name = self.name or self.kind.singular
        self.inventory, self.items = inventory, inventory.of(self.name)
        self._direct = {"tags", *self.set_directly, *(each.name for each in self.kind.stored if each.rows)}

    @classmethod
    def needs(cls, registry: Registry) -> list[type[Any]]:
        fields = carried_fields(KINDS[cls.model]).values()
        plurals = {each.references for each in fields}
        plurals |= {plural for each in fields if each.rows for plural in each.rows.references.values()}
        return [*(model for model in registry.services if KINDS[model].plural in plurals), *cls.after]

    def batch_key(self, values: Values) -> str:
        """Only those with the same key are created together."""
        return ""

    def held(self, context: Context, ids: Collection[str]) -> list[Any]:
        return context.tx.among(self.model, "id", ids)

    def superseded(self, context: Context) -> list[str]:
        """The ids of what goes, unless the source has it, although no import brought it."""
        return []

    def in_the_way(self, context: Context, values: Values) -> list[Any]:
        """What is removed to make room for a new one."""
        return []

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        service = context.service(self.model)
        for values in requests:
            first = {name: value for name, value in values.items() if not self._comes_later(name)}
            # A service also fills in what was empty, such as a subnet's pools.
            self._settle(context, service.get(service.add(**first).id), values)

    def update(self, context: Context, old: Any, values: Values) -> None:
        [shown] = context.service(self.model).as_seen([old])
        for name, value in values.items():
            field = self.kind.attributes[name]
            fixed = field.update is NOBODY and name not in self._direct and name != "created_at"
            if fixed and field.stored and value not in (getattr(old, name), getattr(shown, name)):
                message = (
                    f"The target has it with {field.api_name} = {getattr(old, name)!r}, which cannot change."
                )
                raise Conflict("Conflict", message)
        self._settle(context, old, values)

    def remove(self, context: Context, old: Any) -> None:
        """Its lists of other resources are emptied first: a firewall group with ports cannot go."""
        service = context.service(self.model)
        lists = {field.name: () for field in self.kind.stored if field.rows and field.update is not NOBODY}
        service.remove(service.change(old, **lists) if lists else old)

    def close(self, context: Context, old: Any, item: Item) -> None:
        """It cannot become what `item` says, or go if that is empty. It must let no more through."""
        if getattr(old, "admin_state_up", False) and not item.get("admin_state_up", bool(item)):
            context.tx.update([replace(old, admin_state_up=False)])

    def set_list(self, context: Context, old: Any, name: str, wanted: Sequence[Any]) -> None:
        """For a list that no update takes."""
        context.service(self.model).save(old, replace(old, **{name: wanted}))

    def reservable(self, item: Item) -> Iterable[Item]:
        """The parts of an item that nobody else may get, were it left out."""
        return ()

    def reserve(self, context: Context, reservation: Reservation) -> None:
        """Make a `holder`. Raises a Refusal if the target could not give the part to anyone else either."""

    def reservations(self, item: Item) -> list[Reservation]:
        return [Reservation(self.name, item, part) for part in self.reservable(item)]

    def release(self, context: Context, reservation_id: str) -> None:
        if holder := context.tx.get(self.holder, reservation_id):
            context.service(self.holder).remove(holder)

    def _comes_later(self, name: str) -> bool:
        field = self.kind.attributes[name]
        return name in self.set_later or bool(field.rows and field.create is NOBODY)

    def _settle(self, context: Context, old: Resource, values: Values) -> None:
        service = context.service(self.model)
        held = {name: getattr(old, name) for name in values if self.kind.attributes[name].stored}
        for addon in service.addons:
            held |= addon.read([old])[0]
        differing = [self.kind.attributes[name] for name in values if values[name] != held[name]]
        if any(field.update is not NOBODY for field in differing):
            changes = {
                name: values[name] for name in values if self.kind.attributes[name].update is not NOBODY
            }
            service.change(old, **changes)
        for field in differing:
            if field.update is NOBODY and field.name in self._direct:
                self.set_list(context, service.get(old.id), field.name, values[field.name])
