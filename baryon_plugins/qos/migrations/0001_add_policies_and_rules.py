"""Add policies and rules."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "qos_policies",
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
        sa.Column("is_default", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_qos_policies")),
    )
    with op.batch_alter_table("qos_policies", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_qos_policies_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_qos_policies_project_id"), ["project_id"], unique=False)

    op.create_table(
        "bandwidth_limit_rules",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=False),
        sa.Column("max_kbps", sa.BigInteger(), nullable=False),
        sa.Column("max_burst_kbps", sa.BigInteger(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_bandwidth_limit_rules_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bandwidth_limit_rules")),
        sa.UniqueConstraint(
            "qos_policy_id", "direction", name=op.f("uq_bandwidth_limit_rules_qos_policy_id_direction")
        ),
    )
    op.create_table(
        "dscp_marking_rules",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=False),
        sa.Column("dscp_mark", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_dscp_marking_rules_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_dscp_marking_rules")),
        sa.UniqueConstraint("qos_policy_id", name=op.f("uq_dscp_marking_rules_qos_policy_id")),
    )
    op.create_table(
        "packet_rate_limit_rules",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=False),
        sa.Column("max_kpps", sa.BigInteger(), nullable=False),
        sa.Column("max_burst_kpps", sa.BigInteger(), nullable=False),
        sa.Column("direction", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_packet_rate_limit_rules_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_packet_rate_limit_rules")),
        sa.UniqueConstraint(
            "qos_policy_id", "direction", name=op.f("uq_packet_rate_limit_rules_qos_policy_id_direction")
        ),
    )
    op.create_table(
        "qos_network_bindings",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["id"], ["networks.id"], name=op.f("fk_qos_network_bindings_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_qos_network_bindings_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_qos_network_bindings")),
    )
    with op.batch_alter_table("qos_network_bindings", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_qos_network_bindings_qos_policy_id"), ["qos_policy_id"], unique=False
        )

    op.create_table(
        "qos_port_bindings",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["id"], ["ports.id"], name=op.f("fk_qos_port_bindings_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_qos_port_bindings_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_qos_port_bindings")),
    )
    with op.batch_alter_table("qos_port_bindings", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_qos_port_bindings_qos_policy_id"), ["qos_policy_id"], unique=False
        )

    op.create_table(
        "qos_gateway_bindings",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["id"], ["routers.id"], name=op.f("fk_qos_gateway_bindings_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_qos_gateway_bindings_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_qos_gateway_bindings")),
    )
    with op.batch_alter_table("qos_gateway_bindings", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_qos_gateway_bindings_qos_policy_id"), ["qos_policy_id"], unique=False
        )

    op.create_table(
        "qos_floatingip_bindings",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("qos_policy_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["id"], ["floatingips.id"], name=op.f("fk_qos_floatingip_bindings_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["qos_policy_id"], ["qos_policies.id"], name=op.f("fk_qos_floatingip_bindings_qos_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_qos_floatingip_bindings")),
    )
    with op.batch_alter_table("qos_floatingip_bindings", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_qos_floatingip_bindings_qos_policy_id"), ["qos_policy_id"], unique=False
        )
