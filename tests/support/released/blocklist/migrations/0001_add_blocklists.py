"""Add blocklists."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "blocklists",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("prefixes", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_blocklists")),
    )
    with op.batch_alter_table("blocklists", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_blocklists_project_id"), ["project_id"], unique=False)

    op.create_table(
        "blocked_ports",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("blocklist_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["blocklist_id"], ["blocklists.id"], name=op.f("fk_blocked_ports_blocklist_id")
        ),
        sa.ForeignKeyConstraint(["id"], ["ports.id"], name=op.f("fk_blocked_ports_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_blocked_ports")),
    )
    with op.batch_alter_table("blocked_ports", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_blocked_ports_blocklist_id"), ["blocklist_id"], unique=False)
