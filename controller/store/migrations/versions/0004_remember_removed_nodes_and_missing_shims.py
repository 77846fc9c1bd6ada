"""Remember removed nodes and missing shims."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "removednodes",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_removednodes")),
    )
    with op.batch_alter_table("nodes", schema=None) as batch_op:
        batch_op.add_column(sa.Column("take_over", sa.Boolean(), nullable=False, server_default=sa.false()))

    with op.batch_alter_table("shims", schema=None) as batch_op:
        batch_op.add_column(sa.Column("connected", sa.Boolean(), nullable=False, server_default=sa.true()))
