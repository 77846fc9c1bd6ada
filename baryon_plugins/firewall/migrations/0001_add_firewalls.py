"""Add firewalls."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "firewall_policies",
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
        sa.Column("firewall_rules", sa.JSON(), nullable=False),
        sa.Column("audited", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_firewall_policies")),
    )
    with op.batch_alter_table("firewall_policies", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_firewall_policies_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_firewall_policies_project_id"), ["project_id"], unique=False)

    op.create_table(
        "firewall_rules",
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
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("ip_version", sa.BigInteger(), nullable=False),
        sa.Column("protocol", sa.Text(), nullable=True),
        sa.Column("source_ip_address", sa.Text(), nullable=True),
        sa.Column("destination_ip_address", sa.Text(), nullable=True),
        sa.Column("source_port", sa.Text(), nullable=True),
        sa.Column("destination_port", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_firewall_rules")),
    )
    with op.batch_alter_table("firewall_rules", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_firewall_rules_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_firewall_rules_project_id"), ["project_id"], unique=False)

    op.create_table(
        "firewall_groups",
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
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("ingress_firewall_policy_id", sa.Text(), nullable=True),
        sa.Column("egress_firewall_policy_id", sa.Text(), nullable=True),
        sa.Column("ports", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["egress_firewall_policy_id"],
            ["firewall_policies.id"],
            name=op.f("fk_firewall_groups_egress_firewall_policy_id"),
        ),
        sa.ForeignKeyConstraint(
            ["ingress_firewall_policy_id"],
            ["firewall_policies.id"],
            name=op.f("fk_firewall_groups_ingress_firewall_policy_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_firewall_groups")),
    )
    with op.batch_alter_table("firewall_groups", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_firewall_groups_egress_firewall_policy_id"),
            ["egress_firewall_policy_id"],
            unique=False,
        )
        batch_op.create_index(
            batch_op.f("ix_firewall_groups_ingress_firewall_policy_id"),
            ["ingress_firewall_policy_id"],
            unique=False,
        )
        batch_op.create_index(batch_op.f("ix_firewall_groups_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_firewall_groups_project_id"), ["project_id"], unique=False)

    op.create_table(
        "firewall_policies_firewall_rules",
        sa.Column("owner_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"],
            ["firewall_policies.id"],
            name=op.f("fk_firewall_policies_firewall_rules_owner_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["value"], ["firewall_rules.id"], name=op.f("fk_firewall_policies_firewall_rules_value")
        ),
    )
    with op.batch_alter_table("firewall_policies_firewall_rules", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_firewall_policies_firewall_rules_owner_id"), ["owner_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_firewall_policies_firewall_rules_value"), ["value"], unique=False
        )

    op.create_table(
        "firewall_groups_ports",
        sa.Column("owner_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"],
            ["firewall_groups.id"],
            name=op.f("fk_firewall_groups_ports_owner_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(["value"], ["ports.id"], name=op.f("fk_firewall_groups_ports_value")),
        sa.UniqueConstraint("value", name=op.f("uq_firewall_groups_ports_value")),
    )
    with op.batch_alter_table("firewall_groups_ports", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_firewall_groups_ports_owner_id"), ["owner_id"], unique=False)
