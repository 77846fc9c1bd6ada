"""How one kind is created, brought up to date and removed. Its service applies the usual rules."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from controller.importing.accepting import Candidate, accept
from controller.importing.inventory import Inventory
from controller.importing.report import Item
from controller.model.declaration import KINDS, NOBODY, Attribute
from controller.model.errors import Conflict
from controller.model.resource import Resource
from controller.services.service import Context, Service
from controller.services.validation import Values

# Nodes, and so zones, are added after an import.
_HINTS = "availability_zone_hints"
# Lists that no update takes, and that need no more checks than their types make.
_SET_DIRECTLY = ("tags", "addresses", _HINTS)


class Step:
    # How many are created in one call.
    batch = 1
    # Whether it is disabled when it cannot follow the source.
    closes = False

    def __init__(self, model: type[Any], inventory: Inventory, name: str = "") -> None:
        self.model, self.kind, self.inventory = model, KINDS[model], inventory
        self.name = name or self.kind.singular
        self.items = inventory.of(self.name)

    def accept(self, item: Item) -> Candidate:
        return accept(self.kind, item)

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
            self._settle(service, service.get(service.add(**first).id), values)

    def update(self, context: Context, old: Any, values: Values) -> None:
        for name, value in values.items():
            field = self.kind.attributes[name]
            fixed = field.update is NOBODY and not (field.rows or name in (*_SET_DIRECTLY, "created_at"))
            if fixed and field.stored and getattr(old, name) != value:
                message = (
                    f"The target has it with {field.api_name} = {getattr(old, name)!r}, which cannot change."
                )
                raise Conflict("Conflict", message)
        self._settle(context.service(self.model), old, values)

    def remove(self, context: Context, old: Any) -> None:
        """Its lists of other resources are emptied first: a firewall group with ports cannot go."""
        service = context.service(self.model)
        lists = {field.name: () for field in self.kind.stored if field.rows and field.update is not NOBODY}
        service.remove(service.change(old, **lists) if lists else old)

    def _comes_later(self, name: str) -> bool:
        field = self.kind.attributes[name]
        return name == _HINTS or bool(field.rows and field.create is NOBODY)

    def _settle(self, service: Service[Any], old: Resource, values: Values) -> None:
        held = {name: getattr(old, name) for name in values if self.kind.attributes[name].stored}
        for addon in service.addons:
            held |= addon.read([old])[0]
        differing = [self.kind.attributes[name] for name in values if values[name] != held[name]]
        if any(field.update is not NOBODY for field in differing):
            changes = {
                name: values[name] for name in values if self.kind.attributes[name].update is not NOBODY
            }
            service.change(old, **changes)
        for field in (field for field in differing if field.update is NOBODY):
            if field.rows:
                _relink(service, old.id, field, values[field.name])
            elif field.name in _SET_DIRECTLY:
                current = service.get(old.id)
                service.save(current, replace(current, **{field.name: values[field.name]}))


def _relink(service: Service[Any], id_: str, field: Attribute, wanted: Sequence[str]) -> None:
    """A list of ids that no request sets grows by the service's action that takes one id of that kind."""
    plurals = field.rows.references.values() if field.rows else ()
    [key] = [f"{kind.singular}_id" for kind in KINDS.values() if kind.plural in plurals]
    old = service.get(id_)
    kept = tuple(each for each in getattr(old, field.name) if each in wanted)
    service.save(old, replace(old, **{field.name: kept}))
    for action in service.actions():
        if action.name.startswith("add_") and action.takes and list(action.takes.__annotations__) == [key]:
            for each in (each for each in wanted if each not in kept):
                action.method(service, service.get(id_), action.takes(each))
