"""Forward ranges of ports."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for side in ("external_port", "internal_port"):
        with op.batch_alter_table("port_forwardings", schema=None) as batch_op:
            batch_op.add_column(sa.Column(f"{side}_range", sa.Text(), nullable=False, server_default=""))
            batch_op.alter_column(side, existing_type=sa.BIGINT(), nullable=True)
        op.execute(f"UPDATE port_forwardings SET {side}_range = {side} || ':' || {side}")
