"""Add VLAN transparency."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    with op.batch_alter_table("networks", schema=None) as batch_op:
        batch_op.add_column(
            sa.Column("vlan_transparent", sa.Boolean(), nullable=False, server_default=sa.false())
        )
