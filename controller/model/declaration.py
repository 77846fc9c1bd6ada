"""How a resource is declared. Tables, validation, permissions, routes and filters follow from it."""

import dataclasses
import enum
import types
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from functools import cached_property
from typing import (
    Annotated,
    Any,
    Literal,
    TypeVar,
    Union,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from controller.model.record import Record


class Who(enum.Enum):
    NOBODY = enum.auto()
    ADMIN = enum.auto()
    USER = enum.auto()


NOBODY, ADMIN, USER = Who.NOBODY, Who.ADMIN, Who.USER


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Repeats the items of a list in a table of their own, where the database can constrain them.

    The columns are the item's fields, or `value` if the items are scalars.
    """

    unique: tuple[str, ...] = ()
    # By column, the collection that it points into.
    references: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Holds:
    """In `Annotated`, says that the dicts there have the fields of the resource with this singular."""

    singular: str


@dataclass(frozen=True, kw_only=True)
class Attribute:
    """One field of a resource. `attribute()` explains the options."""

    name: str
    annotation: Any
    default: Any = ...  # the ellipsis stands for "no default"
    stored: bool = True
    api_name: str = ""
    create: Who = NOBODY
    update: Who = NOBODY
    read: Who = USER
    required: bool = False
    accepts: Any = None
    references: str | None = None
    indexed: bool = False
    rows: Rows | None = None
    secret: bool = False
    audited: bool = False
    # For a field that a plugin has added to a core resource, the plugin's model that it comes from.
    added_by: type[Any] | None = None

    @cached_property
    def plain_type(self) -> Any:
        return plain_type(self.annotation)

    @property
    def public(self) -> bool:
        """Whether the API has it at all."""
        return not (self.read is self.create is self.update is NOBODY)

    @cached_property
    def is_secret(self) -> bool:
        """So is whatever a client stores and can never read."""
        return self.secret or (self.public and self.read is NOBODY and bool(self.stored or self.added_by))

    @cached_property
    def scalar(self) -> bool:
        return self.plain_type in (str, int, bool, float)


def attribute(
    default: Any = ...,
    *,
    api_name: str = "",
    create: Who = NOBODY,
    update: Who = NOBODY,
    read: Who = USER,
    required: bool = False,
    accepts: Any = None,
    references: str | None = None,
    indexed: bool = False,
    rows: Rows | None = None,
    secret: bool = False,
    audited: bool = False,
) -> Any:
    """Declare a field.

    `create`, `update` and `read` say who may set or see it; anyone may send the default at creation.
    `required` makes a client send it at creation. `accepts` is the type that clients send, if it differs
    from the stored one. `references` names the collection that an id points into. The audit trail never
    keeps a `secret`, and shows its owner a field that is `audited` although no reply has it.
    """
    options = dict(locals())  # the parameters, which are those of an Attribute
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, hash=False, metadata=options)
    return dataclasses.field(default=MISSING if default is ... else default, metadata=options)


@dataclass(frozen=True, kw_only=True, eq=False)
class Kind:
    """A declared type of record."""

    model: type[Any]
    singular: str
    # Names the table, and the list in a request or a reply.
    plural: str
    attributes: dict[str, Attribute]
    unique: tuple[tuple[str, ...], ...] = ()
    indexes: tuple[tuple[str, ...], ...] = ()
    # A view has no table: its service selects it from others.
    view: bool = False
    # The resource that a record adds fields to, and whose id it has.
    extends: type[Any] | None = None
    # What a sentence calls one.
    spoken: str = ""
    # Whether the audit trail shows a request's change of one.
    audited: bool = True

    def add(self, added: Attribute) -> None:
        if added.name in self.attributes or added.api_name in self.by_api_name:
            raise ValueError(f"a {self.singular} already has {added.api_name}")
        self.attributes[added.name] = self.by_api_name[added.api_name] = added

    @cached_property
    def stored(self) -> tuple[Attribute, ...]:
        return tuple(each for each in self.attributes.values() if each.stored)

    @cached_property
    def by_api_name(self) -> dict[str, Attribute]:
        return {each.api_name: each for each in self.attributes.values()}


KINDS: dict[type[Record], Kind] = {}
_Model = TypeVar("_Model", bound=type[Record])


@dataclass_transform(frozen_default=True, kw_only_default=True)
def declare(
    singular: str,
    plural: str = "",
    *,
    unique: tuple[tuple[str, ...], ...] = (),
    indexes: tuple[tuple[str, ...], ...] = (),
    view: bool = False,
    extends: type[Record] | None = None,
    spoken: str = "",
    audited: bool = True,
) -> Callable[[_Model], _Model]:
    """Make a class known to the store, and a frozen dataclass unless it is one already.

    Fields of a nested class `Unstored` exist in the API only: a service reads or derives them. With
    `extends`, the API shows the record's fields as that resource's. An `api_name` of the form OUTER.INNER
    puts one inside another field's object.
    """

    def register(model: _Model) -> _Model:
        if "__dataclass_fields__" not in vars(model):
            model = cast(_Model, dataclass(model, frozen=True, slots=True, kw_only=True))
        fields = {field.name: field for field in dataclasses.fields(model)}
        attributes = _attributes(model, fields, stored=True)
        if unstored := getattr(model, "Unstored", None):
            attributes |= _attributes(unstored, vars(unstored), stored=False)
        if any(kind.plural == (plural or f"{singular}s") for kind in KINDS.values()):
            raise ValueError(f"{model.__name__} has the plural of another kind")
        for each in attributes.values():
            if extends and each.name != "id":
                KINDS[extends].add(dataclasses.replace(each, stored=False, added_by=model))
        if extends:
            model.part_of += tuple(name for name, each in attributes.items() if each.references)
        KINDS[model] = Kind(
            model=model,
            singular=singular,
            plural=plural or f"{singular}s",
            attributes=attributes,
            unique=unique,
            indexes=indexes,
            view=view,
            extends=extends,
            spoken=spoken or singular.replace("_", " "),
            audited=audited,
        )
        return model

    return register


def stored_models() -> list[type[Record]]:
    return [model for model, kind in KINDS.items() if not kind.view]


def _attributes(owner: type, fields: Mapping[str, Any], *, stored: bool) -> dict[str, Attribute]:
    found = {}
    for name, annotation in get_type_hints(owner, include_extras=True).items():
        options = dict(fields[name].metadata)
        options["api_name"] = options.get("api_name") or name
        found[name] = Attribute(name=name, annotation=annotation, stored=stored, **options)
    return found


def plain_type(annotation: Any) -> Any:
    """The type without its constraints and without `None`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return plain_type(arguments[0])
    if origin in (Union, types.UnionType):
        return plain_type(next(each for each in arguments if each is not types.NoneType))
    return type(arguments[0]) if origin is Literal else annotation


def item_type(annotation: Any) -> Any:
    """The annotation of a tuple's items, or None if this is not a tuple."""
    plain = plain_type(annotation)
    return get_args(plain)[0] if get_origin(plain) is tuple else None


def allows_none(annotation: Any) -> bool:
    if get_origin(annotation) is Annotated:
        return allows_none(get_args(annotation)[0])
    return types.NoneType in get_args(annotation)
