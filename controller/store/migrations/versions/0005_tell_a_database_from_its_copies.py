"""Tell a database from its copies."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    with op.batch_alter_table("cloud", schema=None) as batch_op:
        batch_op.add_column(sa.Column("home", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("epoch", sa.BigInteger(), server_default="0", nullable=False))
