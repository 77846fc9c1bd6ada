"""The base of every service, and the context through which services reach each other."""

import dataclasses
import enum
import inspect
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import sqlalchemy as sa

from controller.installed import owner_of
from controller.model.declaration import KINDS
from controller.model.errors import NotFound
from controller.model.quota import quotas_of
from controller.model.record import Record
from controller.model.resource import Resource
from controller.services.caller import Caller
from controller.services.policy import ADMINS, FOR_PROJECT, MEMBERS, OWNERS, Grantees, Permission
from controller.services.validation import Values
from controller.settings import Settings
from controller.store.tables import table_of
from controller.store.transaction import Condition, Transaction

if TYPE_CHECKING:
    from controller.services.placement import Placement

R = TypeVar("R", bound=Resource)
A = TypeVar("A", bound=Record)
Guard = Callable[["Service[Any]"], None]
_Method = TypeVar("_Method", bound=Callable[..., Any])


class Event(enum.Enum):
    CREATED = enum.auto()  # handler(resource)
    UPDATED = enum.auto()  # handler(old, new)
    DELETING = enum.auto()  # handler(resource), before it goes


def on(event: Event, model: type[Resource]) -> Callable[[_Method], _Method]:
    """Run a service's method when another resource changes: in that transaction, as an admin.

    If the method raises, the whole request is refused.
    """

    def mark(method: _Method) -> _Method:
        vars(method)["handles"] = (event, model)
        return method

    return mark


@dataclass(frozen=True)
class ResourceAction:
    """A method that is served below a resource. `action()` explains the fields."""

    method: Callable[..., object]
    verb: str
    path: str
    # The body's dataclass. With None, the method gets the body unchecked.
    takes: type | None
    # With None, the reply has no fixed form.
    gives: Mapping[str, Any] | None
    status: int
    permission: Permission | None

    @property
    def name(self) -> str:
        return self.method.__name__

    @property
    def replies(self) -> bool:
        return self.method.__annotations__["return"] is not None


def action(
    verb: str = "PUT",
    gives: Mapping[str, Any] | None = None,
    status: int = 204,
    path: str = "",
    needs: Permission | None = None,
) -> Callable[[_Method], _Method]:
    """Serve `method(resource, body) -> reply` below the resource. Any verb but GET needs an owner.

    An action that takes a `body` annotates it with a dataclass, and gets it checked. `gives` has the type of
    each key of the reply; a model stands for its view. `status` is REST's, where 204 with a reply is 200.
    `path` is by default the method's name, and its `{FIELD}`s join the body. The action's permission has the
    method's name too, unless it `needs` another.
    """

    def mark(method: _Method) -> _Method:
        body = list(inspect.signature(method).parameters.values())[2].annotation
        takes = body if isinstance(body, type) and dataclasses.is_dataclass(body) else None
        vars(method)["action"] = ResourceAction(
            method, verb, path or method.__name__, takes, gives, status, needs
        )
        return method

    return mark


def _methods_marked(service: type, mark: str) -> list[Callable[..., Any]]:
    return [method for _, method in inspect.getmembers(service, inspect.isfunction) if hasattr(method, mark)]


class Registry:
    """The services of a server."""

    def __init__(
        self,
        services: Sequence[type["Service[Any]"]],
        addons: Sequence[type["Addon[Any]"]],
        placements: Sequence[type["Placement"]],
        guards: Sequence[Guard] = (),
    ) -> None:
        self.placements, self.guards = placements, guards
        self.services: dict[type[Any], type[Service[Any]]] = {}
        # By the resource that they add to.
        self.addons: dict[type[Any] | None, list[type[Addon[Any]]]] = {}
        self.handlers: dict[tuple[Event, type], list[tuple[type[Service[Any]], Callable[..., None]]]] = {}
        for addon in addons:
            self.addons.setdefault(KINDS[addon.model].extends, []).append(addon)
        for service in sorted(services, key=lambda each: (owner_of(each), each.__name__)):
            self.services[service.model] = service
            for method in _methods_marked(service, "handles"):
                self.handlers.setdefault(vars(method)["handles"], []).append((service, method))


@dataclass(frozen=True)
class Context:
    """One request's caller and transaction."""

    caller: Caller
    tx: Transaction
    settings: Settings
    registry: Registry

    def service(self, model: type[R]) -> "Service[R]":
        """Another resource's service. Asking by model means that services never import each other."""
        return self.registry.services[model](self)

    def elevated(self) -> "Context":
        return dataclasses.replace(self, caller=Caller.admin(self.caller.project_id))

    def announce(self, event: Event, *resources: Resource) -> None:
        elevated = self.elevated()
        for model in (Resource, type(resources[0])):
            for service, handler in self.registry.handlers.get((event, model), ()):
                handler(service(elevated), *resources)


class Addon(Generic[A]):
    """The rules of the fields that a plugin adds to a core resource. Its model `extends` that resource.

    A record is stored only while it differs from the defaults.
    """

    model: type[A]

    def __init__(self, context: Context) -> None:
        self.context = context
        self.caller, self.tx, self.settings = context.caller, context.tx, context.settings

    def revise(self, resource: Any, old: A | None, values: Values) -> A:
        """Check what was sent, and make the new value. Every new resource comes here, with `old` None."""
        return dataclasses.replace(old or self.model(id=resource.id), **values)

    def derive(self, resources: Sequence[Any]) -> Sequence[Values]:
        """For each resource, the values of the model's `Unstored` fields."""
        return [{}] * len(resources)

    def write(self, resource: Resource, sent: Values, is_new: bool = False) -> bool:
        """Returns whether anything changed."""
        values = {name: sent[name] for name in KINDS[self.model].attributes if name != "id" and name in sent}
        if not (values or is_new):
            return False
        blank = self.model(id=resource.id)
        old = None if is_new else self.tx.get(self.model, resource.id) or blank
        if (new := self.revise(resource, old, values)) == (old or blank):
            return False
        self.tx.replace({(self.model, resource.id): None if new == blank else new})
        return True

    def read(self, resources: Sequence[Resource]) -> list[Values]:
        stored = {each.id: each for each in self.tx.among(self.model, "id", [each.id for each in resources])}
        fields = [field for field in KINDS[self.model].stored if field.name != "id"]
        records = (stored.get(each.id) or self.model(id=each.id) for each in resources)
        return [
            {field.name: getattr(record, field.name) for field in fields} | derived
            for record, derived in zip(records, self.derive(resources), strict=True)
        ]


class Service(Generic[R]):
    """A resource's rules. An instance lives for one transaction."""

    model: type[R]
    # Where the collection is served. `{FIELD}` stands for a parent, which that field references.
    paths: ClassVar[tuple[str, ...]]
    # REST's keys around one and around a list, if they are not the kind's singular and plural.
    wrappers: ClassVar[tuple[str, str] | None] = None
    # Where REST also shows, updates and deletes one of a nested collection, and the key around it there.
    shortcuts: ClassVar[Mapping[str, str]] = {}
    # The API extensions that this service makes true: alias and name.
    extensions: ClassVar[tuple[tuple[str, str], ...]] = ()
    # Paths of OpenStack's that it cannot serve, each with the refusal that says why.
    unserved: ClassVar[tuple[tuple[str, str], ...]] = ()
    operations: ClassVar[frozenset[str]] = frozenset({"list", "show", "create", "update", "delete", "tag"})
    # Who sees its resources, and who writes them. By default their owners, or admins if it is `admin_only`.
    admin_only: ClassVar[bool] = False
    readers: ClassVar[Grantees | None] = None
    writers: ClassVar[Grantees | None] = None
    # Whether others are refused a list, as in Octavia, in place of getting an empty one.
    refuses_lists: ClassVar[bool] = False
    # The field that references what a resource is part of. Whoever sees or owns that, sees or owns the part.
    belongs_to: ClassVar[str] = ""
    # Those who have it make their requests to this collection as admins.
    elevates: ClassVar[Permission | None] = None
    # What Neutron's rules call a resource, if not its singular.
    rule_noun: ClassVar[str] = ""
    # Whether showing one may create it, through `for_show`.
    show_writes: ClassVar[bool] = False
    # What REST leaves out when it shows one alone, because Neutron does.
    listed_only: ClassVar[frozenset[str]] = frozenset()
    # And what it leaves out of a list.
    unlisted: ClassVar[frozenset[str]] = frozenset()
    # Other names by which a list may filter or sort on a field.
    aliases: ClassVar[Mapping[str, str]] = {"tenant_id": "project_id"}
    # What orders a list after the keys that it asks for. Together these tell any two apart.
    default_order: ClassVar[tuple[str, ...]] = ("id",)
    # What REST takes an update with no fields to mean.
    blank_update: ClassVar[Mapping[str, object]] = {}
    # The other kinds that its requests can create, and whose quotas hold for those too.
    brings: ClassVar[tuple[type[Resource], ...]] = ()
    # Of `create`, `update` and `delete`, those that are first tried beside writes to other networks.
    by_network: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, context: Context) -> None:
        self.context = context
        self.caller, self.tx, self.settings = context.caller, context.tx, context.settings
        self.kind = KINDS[self.model]

    @cached_property
    def table(self) -> sa.FromClause:
        return self.source()

    @cached_property
    def addons(self) -> list[Addon[Any]]:
        return [addon(self.context) for addon in self.context.registry.addons.get(self.model, ())]

    @classmethod
    @cache
    def actions(cls) -> list[ResourceAction]:
        return [vars(method)["action"] for method in _methods_marked(cls, "action")]

    @classmethod
    @cache
    def permission(cls, operation: str) -> Permission:
        """To `get`, `create`, `update` or `delete`."""
        chosen, usual = (cls.readers, OWNERS) if operation == "get" else (cls.writers, MEMBERS)
        return Permission(cls.rule_for(operation), chosen or (ADMINS if cls.admin_only else usual))

    @classmethod
    def permission_to(cls, action: ResourceAction) -> Permission:
        if action.verb == "GET":
            return action.permission or cls.permission("get")
        return action.permission or Permission(action.name, cls.permission("update").grantees)

    # What a service overrides.

    @classmethod
    def rule_for(cls, operation: str) -> str:
        return f"{operation}_{cls.rule_noun or KINDS[cls.model].singular}"

    def source(self) -> sa.FromClause:
        return table_of(self.model)

    def shared_with_caller(self) -> Condition:
        """What a caller sees besides their project's own."""
        if not self.belongs_to:
            return sa.false()
        parents = self.referenced_by(self.belongs_to)
        return self.table.c[self.belongs_to].in_(sa.select(parents.table.c.id).where(parents.visible()))

    def owed(self, filters: Mapping[str, Sequence[str]]) -> Sequence[Values]:
        """What a list with these filters must show, and nobody has created yet."""
        return []

    def narrow(self, name: str, texts: Sequence[str]) -> Condition | None:
        """A list's filter, if it is not a plain comparison of a stored field."""
        return None

    def for_show(self, resource: R, fields: Collection[str]) -> R:
        return resource

    def as_seen(self, resources: Sequence[R]) -> Sequence[R]:
        """The resources, with the stored fields whose value depends on who asks."""
        return resources

    def demand(self, requests: Sequence[Values]) -> Counter[tuple[str, str]]:
        """By project and quota, the least that creating these will take. It is checked before the work."""
        demand = Counter[tuple[str, str]]()
        for name, field in quotas_of(self.model).items():
            for values in requests:
                demand[values["project_id"], name] += len(values.get(field, ())) if field else 1
        return demand

    def checked(self, resource: R) -> R:
        """Refuse what a resource may never be, whether new or changed."""
        return resource

    def build(self, values: Values) -> R:
        """Check a request to create, and make the resource."""
        return self.checked(self.model(**values))

    def store_new(self, requests: Sequence[Values]) -> list[R]:
        """Build and insert one at a time, so that each is checked against those before it."""
        return [self.tx.insert([self.build(values)])[0] for values in requests]

    def revise(self, old: R, values: Values) -> R:
        """Check a request to update, and make the new value."""
        return self.checked(dataclasses.replace(old, **values))

    def update(self, old: R, values: Values) -> R:
        """A client's request to update. An import, or another service, calls `change` and skips this."""
        return self.change(old, **values)

    def remote_check(self) -> Callable[[], None] | None:
        """Asked when a request has made its changes: what another service must confirm before they count."""
        return None

    def release(self, resource: R) -> None:
        """Refuse a deletion, or remove what goes with the resource."""

    def check_unused(self, resource: R) -> None:
        """Refuse a request to delete, unless it is sent with `force`."""

    def clear(self, resource: R) -> None:
        """For a cascading deletion, remove what would otherwise refuse it."""

    def derive(self, resources: Sequence[R]) -> Sequence[Values]:
        """For each resource, the values of the model's `Unstored` fields that a reply shows."""
        return [{}] * len(resources)

    def owners(self, resource: R) -> Sequence[str]:
        """The projects whose members may change it. A parent is read only if it can matter to the caller."""
        if self.belongs_to and not self.caller.may(FOR_PROJECT, resource.project_id):
            return resource.project_id, self.parent_of(resource).project_id
        return [resource.project_id]

    # What requests and other services call. Values are taken as already validated.

    def visible(self) -> Condition:
        if self.caller.may(permission := self.permission("get")):
            return sa.true()
        if not self.caller.may(permission, self.caller.project_id):
            return sa.false()
        return (self.table.c.project_id == self.caller.project_id) | self.shared_with_caller()

    def find(self, *conditions: Condition, limit: int | None = None) -> list[R]:
        """The resources that match and that the caller may see."""
        return self.tx.select(
            self.model, sa.select(self.table).where(self.visible(), *conditions).limit(limit)
        )

    def get(self, id_: str) -> R:
        """A resource that the caller may see. Any other does not exist, as far as they are told."""
        id_ = id_.lower()
        resource = None if self.kind.view else self.tx.get(self.model, id_)
        owners = [resource.project_id] if resource else []
        if self.kind.view:
            resource = next(iter(self.find(self.table.c.id == id_)), None)
        elif resource and not self.caller.may(self.permission("get"), *owners):
            with self.tx.unchecked():  # `tx.get` has checked it
                resource = next(iter(self.find(self.table.c.id == id_)), None)
        if resource is None:
            raise self.not_found(id_)
        return resource

    def get_to_change(self, id_: str, purpose: Permission | None = None) -> R:
        """A resource that the caller may update, and that it has the permission for its `purpose` on."""
        owners = self.owners(resource := self.get(id_))
        for permission in filter(None, (purpose, self.permission("update"))):
            self.caller.authorize(permission, *owners)
        return resource

    def referenced_by(self, field: str) -> "Service[Any]":
        plural, models = self.kind.attributes[field].references, self.context.registry.services
        return self.context.service(next(each for each in models if KINDS[each].plural == plural))

    def parent_of(self, resource: R) -> Any:
        return self.tx.get(self.referenced_by(self.belongs_to).model, getattr(resource, self.belongs_to))

    def not_found(self, id_: str) -> NotFound:
        name = self.model.__name__
        return NotFound(f"{name}NotFound", f"{name} {id_} could not be found.")

    def add(self, **values: Any) -> R:
        return self.add_all([values])[0]

    def add_all(self, requests: Sequence[Values]) -> list[R]:
        project = {"project_id": self.caller.project_id}
        resources = self.store_new(
            [{"id": str(uuid.uuid4())} | project | self._own(values) for values in requests]
        )
        for resource, values in zip(resources, requests, strict=True):
            for addon in self.addons:
                addon.write(resource, values, is_new=True)
            self.context.announce(Event.CREATED, resource)
        return resources

    def change(self, old: R, **values: Any) -> R:
        new = self.save(old, self.revise(old, self._own(values)))
        written = [addon.write(new, values) for addon in self.addons]
        return self.tx.update([new])[0] if any(written) and new is old else new

    def save(self, old: R, new: R) -> R:
        """Store a new value as it is, without `revise`."""
        return old if new == old else self.save_all([(old, new)])[0]

    def save_all(self, changes: Sequence[tuple[R, R]]) -> list[R]:
        saved = self.tx.update([new for _, new in changes])
        for (old, _), new in zip(changes, saved, strict=True):
            self.context.announce(Event.UPDATED, old, new)
        return saved

    def remove(self, resource: R) -> None:
        self.remove_all([resource])

    def remove_where(self, **equal: object) -> None:
        for resource in self.tx.find(self.model, **equal):
            self.remove(resource)

    def remove_all(self, resources: Sequence[R]) -> None:
        for resource in resources:
            self.release(resource)
            self.context.announce(Event.DELETING, resource)
        ids = [each.id for each in resources]
        for addon in self.addons:
            self.tx.delete(addon.model, [each.id for each in self.tx.among(addon.model, "id", ids)])
        self.tx.delete(self.model, ids)

    def _own(self, values: Values) -> Values:
        added = {name for addon in self.addons for name in KINDS[addon.model].attributes} - {"id"}
        return {name: value for name, value in values.items() if name not in added}
