"""Add prefix delegation and what routers have advertised."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "advertisements",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("network_id", sa.Text(), nullable=False),
        sa.Column("mac_address", sa.Text(), nullable=False),
        sa.Column("offers", sa.JSON(), nullable=False),
        sa.Column("withdrawals", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_advertisements")),
    )
    op.create_table(
        "prefix_leases",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("subnet_id", sa.Text(), nullable=False),
        sa.Column("prefix", sa.Text(), nullable=False),
        sa.Column("server_id", sa.Text(), nullable=False),
        sa.Column("port_id", sa.Text(), nullable=False),
        sa.Column("network_id", sa.Text(), nullable=False),
        sa.Column("mac_address", sa.Text(), nullable=False),
        sa.Column("renew_at", sa.Double(), nullable=False),
        sa.Column("rebind_at", sa.Double(), nullable=False),
        sa.Column("preferred_until", sa.Double(), nullable=False),
        sa.Column("valid_until", sa.Double(), nullable=False),
        sa.Column("releasing", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_prefix_leases")),
    )
    with op.batch_alter_table("prefix_leases", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_prefix_leases_network_id"), ["network_id"], unique=False)

    op.create_table(
        "prefix_delegations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("subnet_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["subnet_id"], ["subnets.id"], name=op.f("fk_prefix_delegations_subnet_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_prefix_delegations")),
        sa.UniqueConstraint("subnet_id", name=op.f("uq_prefix_delegations_subnet_id")),
    )
    with op.batch_alter_table("prefix_delegations", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_prefix_delegations_project_id"), ["project_id"], unique=False)

    with op.batch_alter_table("subnets", schema=None) as batch_op:
        batch_op.add_column(sa.Column("delegated", sa.Boolean(), nullable=False, server_default=sa.false()))
