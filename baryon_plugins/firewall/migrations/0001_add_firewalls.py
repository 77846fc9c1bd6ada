"""Add firewalls."""

import sqlalchemy as sa

from controller.store.migrations.first import create_resources, create_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_resources(
        "firewall_policies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("firewall_rules", sa.JSON(), nullable=False),
        sa.Column("audited", sa.Boolean(), nullable=False),
        indexes=["name"],
    )
    create_resources(
        "firewall_rules",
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
        indexes=["name"],
    )
    create_resources(
        "firewall_groups",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column(
            "ingress_firewall_policy_id", sa.Text(), sa.ForeignKey("firewall_policies.id"), nullable=True
        ),
        sa.Column(
            "egress_firewall_policy_id", sa.Text(), sa.ForeignKey("firewall_policies.id"), nullable=True
        ),
        sa.Column("ports", sa.JSON(), nullable=False),
        indexes=["egress_firewall_policy_id", "ingress_firewall_policy_id", "name"],
    )
    create_table(
        "firewall_policies_firewall_rules",
        sa.Column(
            "owner_id", sa.Text(), sa.ForeignKey("firewall_policies.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("value", sa.Text(), sa.ForeignKey("firewall_rules.id"), nullable=False),
        indexes=["owner_id", "value"],
    )
    create_table(
        "firewall_groups_ports",
        sa.Column(
            "owner_id", sa.Text(), sa.ForeignKey("firewall_groups.id", ondelete="CASCADE"), nullable=False
        ),
        sa.Column("value", sa.Text(), sa.ForeignKey("ports.id"), nullable=False),
        sa.UniqueConstraint("value"),
        indexes=["owner_id"],
    )
