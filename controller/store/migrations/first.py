"""What the first migration of each history shares. It is as frozen as they are."""

from collections.abc import Sequence

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem


def create_table(name: str, *parts: SchemaItem, indexes: Sequence[str] = ()) -> None:
    """An index is its columns' names, with blanks between. The metadata's convention names the rest."""
    op.create_table(name, *parts)
    for columns in map(str.split, indexes):
        op.create_index(op.f("_".join(("ix", name, *columns))), name, columns)


def create_resources(name: str, *parts: SchemaItem, indexes: Sequence[str] = ()) -> None:
    create_table(
        name,
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        *parts,
        indexes=["project_id", *indexes],
    )
