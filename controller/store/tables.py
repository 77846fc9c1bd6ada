"""The tables. A declared kind gets one, with a column a field; lists and objects are JSON."""

import dataclasses
import importlib
import ipaddress
import pkgutil
from collections.abc import Mapping
from typing import Any, get_type_hints

import sqlalchemy as sa

import controller.model
from controller.installed import built_in, modules_named
from controller.model.declaration import KINDS, Attribute, allows_none, item_type, plain_type, stored_models
from controller.model.record import Record
from controller.model.values import IpAddress
from controller.store.memo import memoized

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# One row a transaction. `changes` holds the new values, so a reader needs no other table.
journal = sa.Table(
    "journal",
    metadata,
    sa.Column("revision", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("changes", sa.LargeBinary, nullable=False),
)

# The last number handed out from each sequence. It is text because an IPv6 address has 128 bits.
cursors = sa.Table(
    "cursors",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("position", sa.Text, nullable=False),
)

# What `baryon import` has brought: from which cloud, and a digest of it as that cloud last showed it.
imports = sa.Table(
    "imports",
    metadata,
    sa.Column("step", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
)

# One row for each resource that a request changed, and one for a request that changed none.
audit = sa.Table(
    "audit",
    metadata,
    # It begins with the time.
    sa.Column("id", sa.Text, primary_key=True),
    # The rows of an account have a bound on their size, and push out no other's.
    sa.Column("account", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    # Its members see the row, unless that is private.
    sa.Column("project_id", sa.Text, nullable=False),
    sa.Column("private", sa.Boolean, nullable=False),
    sa.Column("caller_project_id", sa.Text, nullable=False),
    sa.Column("user_id", sa.Text, nullable=False),
    sa.Column("user_name", sa.Text, nullable=False),
    sa.Column("request_id", sa.Text, nullable=False),
    sa.Column("resource_type", sa.Text, nullable=False),
    sa.Column("resource_id", sa.Text, nullable=False),
    sa.Column("resource_name", sa.Text, nullable=False),
    # The ids in the resource's fields.
    sa.Column("refers", sa.Text, nullable=False),
    sa.Column("refused", sa.Boolean, nullable=False),
    # JSON, with all that no search looks at.
    sa.Column("details", sa.Text, nullable=False),
    sa.Index(None, "account", "id", "size"),
    sa.Index(None, "project_id", "id"),
)

# One row. Each node carries this id, so that a controller on another database leaves it alone.
cloud = sa.Table(
    "cloud",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    # Where the database that manages the nodes is. Anywhere else, this row is in a copy. Null at first.
    sa.Column("home", sa.Text),
    # Grows each time that the operator has a database take the nodes over.
    sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"),
)

# One row: who leads, and until when by the database's clock. Neither table is journalled.
leadership = sa.Table(
    "leadership",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("generation", sa.BigInteger, nullable=False),
    sa.Column("holder", sa.Text, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)
controllers = sa.Table(
    "controllers",
    metadata,
    sa.Column("openflow", sa.Text, primary_key=True),
    sa.Column("rest", sa.Text, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("settings", sa.Text, nullable=False, server_default="{}"),
)

_COLUMN_TYPES: dict[Any, Any] = {str: sa.Text, int: sa.BigInteger, bool: sa.Boolean, float: sa.Double}


class PackedAddress(sa.TypeDecorator[str]):
    """An IP address as bytes, which an index keeps in numeric order."""

    impl = sa.LargeBinary
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> bytes | None:
        return None if value is None else ipaddress.ip_address(value).packed

    def process_result_value(self, value: bytes | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else str(ipaddress.ip_address(value))


@memoized
def table_of(model: type[Record]) -> sa.Table:
    kind = KINDS[model]
    leading = {columns[0] for columns in kind.unique + kind.indexes}
    extended = [f"{KINDS[kind.extends].plural}.id"] if kind.extends else []
    return sa.Table(
        kind.plural,
        metadata,
        *(
            _column(
                each.name,
                each.annotation,
                each.references,
                primary_key=each.name == "id",
                index=bool(each.indexed or each.references) and each.name not in leading,
            )
            for each in kind.stored
        ),
        # So that the resource can go while the plugin is off.
        *(sa.ForeignKeyConstraint(["id"], [target], ondelete="CASCADE") for target in extended),
        *(sa.UniqueConstraint(*columns) for columns in kind.unique),
        *(sa.Index(None, *columns) for columns in kind.indexes),
    )


@memoized
def rows_of(model: type[Record], name: str) -> sa.Table:
    """The table that repeats the items of a list field. Its `owner_id` is the record's id."""
    kind = KINDS[model]
    field = kind.attributes[name]
    assert field.rows, f"{name} is not declared with rows"
    unique, references = field.rows.unique, field.rows.references
    owner = sa.ForeignKey(f"{kind.plural}.id", ondelete="CASCADE")
    return sa.Table(
        f"{kind.plural}_{name}",
        metadata,
        sa.Column("owner_id", sa.Text, owner, nullable=False, index=True),
        *(
            _column(
                column,
                annotation,
                references.get(column),
                PackedAddress if annotation == IpAddress else None,
                index=column not in unique[:1],
            )
            for column, annotation in item_columns(field).items()
        ),
        *([sa.UniqueConstraint(*unique)] if unique else []),
    )


def item_columns(field: Attribute) -> Mapping[str, Any]:
    item = item_type(field.annotation)
    return get_type_hints(item, include_extras=True) if dataclasses.is_dataclass(item) else {"value": item}


def _column(
    name: str, annotation: Any, references: str | None, column_type: Any = None, **options: Any
) -> sa.Column[Any]:
    return sa.Column(
        name,
        column_type or _COLUMN_TYPES.get(plain_type(annotation), sa.JSON),
        *([sa.ForeignKey(f"{references}.id")] if references else []),
        nullable=allows_none(annotation),
        **options,
    )


@memoized
def _declare_core() -> None:
    for module in pkgutil.iter_modules(controller.model.__path__, "controller.model."):
        importlib.import_module(module.name)
    for name in ("model", "tables"):
        modules_named(name, built_in())


def define_tables() -> sa.MetaData:
    """Define the tables of the model and of the plugins that are loaded."""
    _declare_core()
    for model in stored_models():
        tables_of(model)
    return metadata


def tables_of(model: type[Record]) -> list[sa.Table]:
    return [table_of(model), *(rows_of(model, field.name) for field in KINDS[model].stored if field.rows)]
