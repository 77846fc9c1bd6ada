"""Add flavors and service profiles."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "flavors",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("service_type", sa.Text(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("service_profiles", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flavors")),
    )
    with op.batch_alter_table("flavors", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_flavors_project_id"), ["project_id"], unique=False)

    op.create_table(
        "service_profiles",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("driver", sa.Text(), nullable=False),
        sa.Column("metainfo", sa.Text(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_service_profiles")),
    )
    with op.batch_alter_table("service_profiles", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_service_profiles_project_id"), ["project_id"], unique=False)

    op.create_table(
        "flavors_service_profiles",
        sa.Column("owner_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"],
            ["flavors.id"],
            name=op.f("fk_flavors_service_profiles_owner_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["value"], ["service_profiles.id"], name=op.f("fk_flavors_service_profiles_value")
        ),
    )
    with op.batch_alter_table("flavors_service_profiles", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_flavors_service_profiles_owner_id"), ["owner_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_flavors_service_profiles_value"), ["value"], unique=False)

    op.create_table(
        "router_flavors",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("flavor_id", sa.Text(), nullable=True),
        sa.Column("centralised", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["flavor_id"], ["flavors.id"], name=op.f("fk_router_flavors_flavor_id")),
        sa.ForeignKeyConstraint(
            ["id"], ["routers.id"], name=op.f("fk_router_flavors_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_router_flavors")),
    )
    with op.batch_alter_table("router_flavors", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_router_flavors_flavor_id"), ["flavor_id"], unique=False)
