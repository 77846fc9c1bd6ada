"""Add what load balancers need of Octavia."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    with op.batch_alter_table("healthmonitors", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))

    with op.batch_alter_table("listeners", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))
        batch_op.drop_constraint(batch_op.f("uq_listeners_loadbalancer_id_protocol_port"), type_="unique")
        batch_op.create_unique_constraint(
            batch_op.f("uq_listeners_loadbalancer_id_protocol_port_protocol"),
            ["loadbalancer_id", "protocol_port", "protocol"],
        )

    with op.batch_alter_table("loadbalancers", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))

    with op.batch_alter_table("members", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))

    with op.batch_alter_table("pools", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))
