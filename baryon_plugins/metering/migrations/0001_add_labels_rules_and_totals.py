"""Add labels, rules and totals."""

import sqlalchemy as sa

from controller.store.migrations.first import create_resources, create_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_resources(
        "metering_labels",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        indexes=["name"],
    )
    create_resources(
        "metering_label_rules",
        sa.Column("metering_label_id", sa.Text(), sa.ForeignKey("metering_labels.id"), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.Column("excluded", sa.Boolean(), nullable=False),
        sa.Column("remote_ip_prefix", sa.Text(), nullable=True),
        sa.Column("source_ip_prefix", sa.Text(), nullable=True),
        sa.Column("destination_ip_prefix", sa.Text(), nullable=True),
        indexes=["metering_label_id"],
    )
    create_table(
        "metering_readings",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("label_id", sa.Text(), sa.ForeignKey("metering_labels.id"), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.Column("node_id", sa.Text(), nullable=False),
        sa.Column("packets", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("age", sa.Double(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("answered_at", sa.Double(), nullable=False),
        indexes=["label_id", "node_id"],
    )
    create_table(
        "metering_totals",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("label_id", sa.Text(), sa.ForeignKey("metering_labels.id"), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.Column("packets", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        indexes=["label_id"],
    )
