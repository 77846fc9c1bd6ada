"""Add labels, rules and totals."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "metering_labels",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_metering_labels")),
    )
    with op.batch_alter_table("metering_labels", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_metering_labels_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_metering_labels_project_id"), ["project_id"], unique=False)

    op.create_table(
        "metering_label_rules",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("metering_label_id", sa.Text(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.Column("excluded", sa.Boolean(), nullable=False),
        sa.Column("remote_ip_prefix", sa.Text(), nullable=True),
        sa.Column("source_ip_prefix", sa.Text(), nullable=True),
        sa.Column("destination_ip_prefix", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["metering_label_id"],
            ["metering_labels.id"],
            name=op.f("fk_metering_label_rules_metering_label_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_metering_label_rules")),
    )
    with op.batch_alter_table("metering_label_rules", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_metering_label_rules_metering_label_id"), ["metering_label_id"], unique=False
        )
        batch_op.create_index(batch_op.f("ix_metering_label_rules_project_id"), ["project_id"], unique=False)

    op.create_table(
        "metering_readings",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("label_id", sa.Text(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.Column("node_id", sa.Text(), nullable=False),
        sa.Column("packets", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.Column("age", sa.Double(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("answered_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["label_id"], ["metering_labels.id"], name=op.f("fk_metering_readings_label_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_metering_readings")),
    )
    with op.batch_alter_table("metering_readings", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_metering_readings_label_id"), ["label_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_metering_readings_node_id"), ["node_id"], unique=False)

    op.create_table(
        "metering_totals",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("label_id", sa.Text(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.Column("packets", sa.BigInteger(), nullable=False),
        sa.Column("bytes", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["label_id"], ["metering_labels.id"], name=op.f("fk_metering_totals_label_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_metering_totals")),
    )
    with op.batch_alter_table("metering_totals", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_metering_totals_label_id"), ["label_id"], unique=False)
