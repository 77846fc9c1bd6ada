"""Alembic runs this file, on the connection that its caller has opened."""

from typing import Literal

from alembic import context

from controller.store.tables import PackedAddress, define_tables


def _render(_: str, item: object, __: object) -> str | Literal[False]:
    # A migration is frozen, so it names none of our own classes.
    return "sa.LargeBinary()" if isinstance(item, PackedAddress) else False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=define_tables(),
    render_item=_render,
    render_as_batch=True,
)
context.run_migrations()
