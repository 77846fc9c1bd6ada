"""Add trunks."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "trunks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("port_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["port_id"], ["ports.id"], name=op.f("fk_trunks_port_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_trunks")),
        sa.UniqueConstraint("port_id", name=op.f("uq_trunks_port_id")),
    )
    with op.batch_alter_table("trunks", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_trunks_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_trunks_project_id"), ["project_id"], unique=False)

    op.create_table(
        "trunk_ports",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("trunk_id", sa.Text(), nullable=True),
        sa.Column("vlan", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["id"], ["ports.id"], name=op.f("fk_trunk_ports_id"), ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["trunk_id"], ["trunks.id"], name=op.f("fk_trunk_ports_trunk_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_trunk_ports")),
    )
    with op.batch_alter_table("trunk_ports", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_trunk_ports_trunk_id"), ["trunk_id"], unique=False)
