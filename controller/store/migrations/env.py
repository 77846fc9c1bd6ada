"""Alembic runs this file, on the connection that its caller has opened."""

from typing import Any, Literal

from alembic import context

from controller.installed import owner_of
from controller.model.declaration import stored_models
from controller.store.migrations import CORE, version_table
from controller.store.tables import PackedAddress, define_tables, tables_of

_PLUGIN = context.config.attributes["plugin"]


def _render(_: str, item: object, __: object) -> str | Literal[False]:
    # A migration is frozen, so it names none of our own classes.
    return "sa.LargeBinary()" if isinstance(item, PackedAddress) else False


def _is_own(item: Any, _: object, kind: str, reflected: bool, __: object) -> bool:
    """A table that nothing declares may be another plugin's, so it is never dropped unasked."""
    if kind != "table":
        return True
    owners = (owner_of(model) for model in stored_models() if item in tables_of(model))
    return not reflected and bool(next(owners, CORE) == _PLUGIN)


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=define_tables(),
    version_table=version_table(_PLUGIN),
    include_object=_is_own,
    render_item=_render,
    render_as_batch=True,
)
context.run_migrations()
