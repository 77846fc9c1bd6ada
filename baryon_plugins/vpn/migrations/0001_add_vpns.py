"""Add VPNs."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "endpoint_groups",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("endpoints", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_endpoint_groups")),
    )
    with op.batch_alter_table("endpoint_groups", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_endpoint_groups_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_endpoint_groups_project_id"), ["project_id"], unique=False)

    op.create_table(
        "ikepolicies",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("auth_algorithm", sa.Text(), nullable=False),
        sa.Column("encryption_algorithm", sa.Text(), nullable=False),
        sa.Column("pfs", sa.Text(), nullable=False),
        sa.Column("lifetime", sa.JSON(), nullable=False),
        sa.Column("ike_version", sa.Text(), nullable=False),
        sa.Column("phase1_negotiation_mode", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ikepolicies")),
    )
    with op.batch_alter_table("ikepolicies", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_ikepolicies_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_ikepolicies_project_id"), ["project_id"], unique=False)

    op.create_table(
        "ipsecpolicies",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("auth_algorithm", sa.Text(), nullable=False),
        sa.Column("encryption_algorithm", sa.Text(), nullable=False),
        sa.Column("pfs", sa.Text(), nullable=False),
        sa.Column("lifetime", sa.JSON(), nullable=False),
        sa.Column("transform_protocol", sa.Text(), nullable=False),
        sa.Column("encapsulation_mode", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ipsecpolicies")),
    )
    with op.batch_alter_table("ipsecpolicies", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_ipsecpolicies_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_ipsecpolicies_project_id"), ["project_id"], unique=False)

    op.create_table(
        "endpoint_groups_endpoints",
        sa.Column("owner_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"],
            ["endpoint_groups.id"],
            name=op.f("fk_endpoint_groups_endpoints_owner_id"),
            ondelete="CASCADE",
        ),
    )
    with op.batch_alter_table("endpoint_groups_endpoints", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_endpoint_groups_endpoints_owner_id"), ["owner_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_endpoint_groups_endpoints_value"), ["value"], unique=False)

    op.create_table(
        "vpnservices",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=False),
        sa.Column("router_id", sa.Text(), nullable=False),
        sa.Column("subnet_id", sa.Text(), nullable=True),
        sa.Column("port_id", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["port_id"], ["ports.id"], name=op.f("fk_vpnservices_port_id")),
        sa.ForeignKeyConstraint(["router_id"], ["routers.id"], name=op.f("fk_vpnservices_router_id")),
        sa.ForeignKeyConstraint(["subnet_id"], ["subnets.id"], name=op.f("fk_vpnservices_subnet_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_vpnservices")),
    )
    with op.batch_alter_table("vpnservices", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_vpnservices_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_vpnservices_port_id"), ["port_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_vpnservices_project_id"), ["project_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_vpnservices_router_id"), ["router_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_vpnservices_subnet_id"), ["subnet_id"], unique=False)

    op.create_table(
        "ipsec_site_connections",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("admin_state_up", sa.Boolean(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=False),
        sa.Column("vpnservice_id", sa.Text(), nullable=False),
        sa.Column("ikepolicy_id", sa.Text(), nullable=False),
        sa.Column("ipsecpolicy_id", sa.Text(), nullable=False),
        sa.Column("local_ep_group_id", sa.Text(), nullable=True),
        sa.Column("peer_ep_group_id", sa.Text(), nullable=True),
        sa.Column("peer_cidrs", sa.JSON(), nullable=False),
        sa.Column("peer_address", sa.Text(), nullable=False),
        sa.Column("peer_id", sa.Text(), nullable=False),
        sa.Column("local_id", sa.Text(), nullable=False),
        sa.Column("psk", sa.Text(), nullable=False),
        sa.Column("initiator", sa.Text(), nullable=False),
        sa.Column("mtu", sa.BigInteger(), nullable=False),
        sa.Column("dpd", sa.JSON(), nullable=False),
        sa.Column("auth_mode", sa.Text(), nullable=False),
        sa.Column("route_mode", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["ikepolicy_id"], ["ikepolicies.id"], name=op.f("fk_ipsec_site_connections_ikepolicy_id")
        ),
        sa.ForeignKeyConstraint(
            ["ipsecpolicy_id"], ["ipsecpolicies.id"], name=op.f("fk_ipsec_site_connections_ipsecpolicy_id")
        ),
        sa.ForeignKeyConstraint(
            ["local_ep_group_id"],
            ["endpoint_groups.id"],
            name=op.f("fk_ipsec_site_connections_local_ep_group_id"),
        ),
        sa.ForeignKeyConstraint(
            ["peer_ep_group_id"],
            ["endpoint_groups.id"],
            name=op.f("fk_ipsec_site_connections_peer_ep_group_id"),
        ),
        sa.ForeignKeyConstraint(
            ["vpnservice_id"], ["vpnservices.id"], name=op.f("fk_ipsec_site_connections_vpnservice_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ipsec_site_connections")),
    )
    with op.batch_alter_table("ipsec_site_connections", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_ipsec_site_connections_ikepolicy_id"), ["ikepolicy_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_ipsec_site_connections_ipsecpolicy_id"), ["ipsecpolicy_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_ipsec_site_connections_local_ep_group_id"), ["local_ep_group_id"], unique=False
        )
        batch_op.create_index(batch_op.f("ix_ipsec_site_connections_name"), ["name"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_ipsec_site_connections_peer_ep_group_id"), ["peer_ep_group_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_ipsec_site_connections_project_id"), ["project_id"], unique=False
        )
        batch_op.create_index(
            batch_op.f("ix_ipsec_site_connections_vpnservice_id"), ["vpnservice_id"], unique=False
        )
