"""Add what load balancers need of Octavia."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "loadbalancer_flavor_profiles",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("provider_name", sa.Text(), nullable=False),
        sa.Column("flavor_data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_loadbalancer_flavor_profiles")),
    )
    op.create_table(
        "loadbalancer_zone_profiles",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("provider_name", sa.Text(), nullable=False),
        sa.Column("availability_zone_data", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_loadbalancer_zone_profiles")),
    )
    op.create_table(
        "loadbalancer_flavors",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("flavor_profile_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["flavor_profile_id"],
            ["loadbalancer_flavor_profiles.id"],
            name=op.f("fk_loadbalancer_flavors_flavor_profile_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_loadbalancer_flavors")),
        sa.UniqueConstraint("name", name=op.f("uq_loadbalancer_flavors_name")),
    )
    with op.batch_alter_table("loadbalancer_flavors", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_loadbalancer_flavors_flavor_profile_id"), ["flavor_profile_id"], unique=False
        )

    op.create_table(
        "loadbalancer_zones",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("availability_zone_profile_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["availability_zone_profile_id"],
            ["loadbalancer_zone_profiles.id"],
            name=op.f("fk_loadbalancer_zones_availability_zone_profile_id"),
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_loadbalancer_zones")),
        sa.UniqueConstraint("name", name=op.f("uq_loadbalancer_zones_name")),
    )
    with op.batch_alter_table("loadbalancer_zones", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_loadbalancer_zones_availability_zone_profile_id"),
            ["availability_zone_profile_id"],
            unique=False,
        )

    op.create_table(
        "l7policies",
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
        sa.Column("operating_status", sa.Text(), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("loadbalancer_id", sa.Text(), nullable=False),
        sa.Column("listener_id", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("redirect_pool_id", sa.Text(), nullable=True),
        sa.Column("redirect_url", sa.Text(), nullable=True),
        sa.Column("redirect_prefix", sa.Text(), nullable=True),
        sa.Column("redirect_http_code", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["listener_id"], ["listeners.id"], name=op.f("fk_l7policies_listener_id")),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["loadbalancers.id"], name=op.f("fk_l7policies_loadbalancer_id")
        ),
        sa.ForeignKeyConstraint(
            ["redirect_pool_id"], ["pools.id"], name=op.f("fk_l7policies_redirect_pool_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_l7policies")),
    )
    with op.batch_alter_table("l7policies", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_l7policies_listener_id"), ["listener_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_l7policies_loadbalancer_id"), ["loadbalancer_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_l7policies_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_l7policies_project_id"), ["project_id"], unique=False)
        batch_op.create_index(
            batch_op.f("ix_l7policies_redirect_pool_id"), ["redirect_pool_id"], unique=False
        )

    op.create_table(
        "l7rules",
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
        sa.Column("operating_status", sa.Text(), nullable=False),
        sa.Column("status_reason", sa.Text(), nullable=False),
        sa.Column("generation", sa.BigInteger(), nullable=False),
        sa.Column("loadbalancer_id", sa.Text(), nullable=False),
        sa.Column("l7policy_id", sa.Text(), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("compare_type", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("value", sa.Text(), nullable=False),
        sa.Column("invert", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["l7policy_id"], ["l7policies.id"], name=op.f("fk_l7rules_l7policy_id")),
        sa.ForeignKeyConstraint(
            ["loadbalancer_id"], ["loadbalancers.id"], name=op.f("fk_l7rules_loadbalancer_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_l7rules")),
    )
    with op.batch_alter_table("l7rules", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_l7rules_l7policy_id"), ["l7policy_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_l7rules_loadbalancer_id"), ["loadbalancer_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_l7rules_name"), ["name"], unique=False)
        batch_op.create_index(batch_op.f("ix_l7rules_project_id"), ["project_id"], unique=False)

    with op.batch_alter_table("healthmonitors", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))

    with op.batch_alter_table("listeners", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))
        batch_op.add_column(sa.Column("tls_ciphers", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("tls_versions", sa.JSON(), nullable=True))
        batch_op.add_column(sa.Column("alpn_protocols", sa.JSON(), nullable=True))
        batch_op.add_column(
            sa.Column("timeout_tcp_inspect", sa.BigInteger(), nullable=False, server_default="0")
        )
        batch_op.add_column(sa.Column("default_tls_container_ref", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("sni_container_refs", sa.JSON(), nullable=False, server_default="[]"))
        batch_op.add_column(
            sa.Column("client_authentication", sa.Text(), nullable=False, server_default="NONE")
        )
        batch_op.add_column(sa.Column("client_ca_tls_container_ref", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("client_crl_container_ref", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("hsts_max_age", sa.BigInteger(), nullable=True))
        batch_op.add_column(
            sa.Column("hsts_include_subdomains", sa.Boolean(), nullable=False, server_default=sa.false())
        )
        batch_op.add_column(
            sa.Column("hsts_preload", sa.Boolean(), nullable=False, server_default=sa.false())
        )
        batch_op.drop_constraint(batch_op.f("uq_listeners_loadbalancer_id_protocol_port"), type_="unique")
        batch_op.create_unique_constraint(
            batch_op.f("uq_listeners_loadbalancer_id_protocol_port_protocol"),
            ["loadbalancer_id", "protocol_port", "protocol"],
        )

    with op.batch_alter_table("loadbalancers", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))
        batch_op.add_column(sa.Column("flavor_id", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("availability_zone", sa.Text(), nullable=True))
        batch_op.create_index(batch_op.f("ix_loadbalancers_flavor_id"), ["flavor_id"], unique=False)
        batch_op.create_foreign_key(
            batch_op.f("fk_loadbalancers_flavor_id"), "loadbalancer_flavors", ["flavor_id"], ["id"]
        )

    with op.batch_alter_table("members", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))
        batch_op.add_column(sa.Column("spellings", sa.JSON(), nullable=False, server_default="{}"))

    with op.batch_alter_table("pools", schema=None) as batch_op:
        batch_op.add_column(sa.Column("status_reason", sa.Text(), nullable=False, server_default=""))
        batch_op.add_column(sa.Column("tls_ciphers", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("tls_versions", sa.JSON(), nullable=True))
        batch_op.add_column(sa.Column("alpn_protocols", sa.JSON(), nullable=True))
        batch_op.add_column(sa.Column("tls_enabled", sa.Boolean(), nullable=False, server_default=sa.false()))
        batch_op.add_column(sa.Column("tls_container_ref", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("ca_tls_container_ref", sa.Text(), nullable=True))
        batch_op.add_column(sa.Column("crl_container_ref", sa.Text(), nullable=True))
