"""Add policies and rules."""

import sqlalchemy as sa

from controller.store.migrations.first import create_resources, create_table

revision = "0001"
down_revision = None


def upgrade() -> None:
    create_resources(
        "qos_policies",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.Column("is_default", sa.Boolean(), nullable=False),
        indexes=["name"],
    )
    create_table(
        "bandwidth_limit_rules",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=False),
        sa.Column("max_kbps", sa.BigInteger(), nullable=False),
        sa.Column("max_burst_kbps", sa.BigInteger(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.UniqueConstraint("qos_policy_id", "direction"),
    )
    create_table(
        "dscp_marking_rules",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=False),
        sa.Column("dscp_mark", sa.BigInteger(), nullable=False),
        sa.UniqueConstraint("qos_policy_id"),
    )
    create_table(
        "packet_rate_limit_rules",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=False),
        sa.Column("max_kpps", sa.BigInteger(), nullable=False),
        sa.Column("max_burst_kpps", sa.BigInteger(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.UniqueConstraint("qos_policy_id", "direction"),
    )
    create_table(
        "qos_network_bindings",
        sa.Column("id", sa.Text(), sa.ForeignKey("networks.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=True),
        indexes=["qos_policy_id"],
    )
    create_table(
        "qos_port_bindings",
        sa.Column("id", sa.Text(), sa.ForeignKey("ports.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=True),
        indexes=["qos_policy_id"],
    )
    create_table(
        "qos_gateway_bindings",
        sa.Column("id", sa.Text(), sa.ForeignKey("routers.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=True),
        indexes=["qos_policy_id"],
    )
    create_table(
        "qos_floatingip_bindings",
        sa.Column("id", sa.Text(), sa.ForeignKey("floatingips.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("qos_policy_id", sa.Text(), sa.ForeignKey("qos_policies.id"), nullable=True),
        indexes=["qos_policy_id"],
    )
