"""Add speakers and peers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "bgp_peers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("peer_ip", sa.Text(), nullable=False),
        sa.Column("remote_as", sa.BigInteger(), nullable=False),
        sa.Column("auth_type", sa.Text(), nullable=False),
        sa.Column("password", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bgp_peers")),
    )
    with op.batch_alter_table("bgp_peers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_bgp_peers_project_id"), ["project_id"], unique=False)

    op.create_table(
        "bgp_speakers",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("project_id", sa.Text(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("tags", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Text(), nullable=False),
        sa.Column("revision_number", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("local_as", sa.BigInteger(), nullable=False),
        sa.Column("ip_version", sa.BigInteger(), nullable=False),
        sa.Column("advertise_floating_ip_host_routes", sa.Boolean(), nullable=False),
        sa.Column("advertise_tenant_networks", sa.Boolean(), nullable=False),
        sa.Column("peers", sa.JSON(), nullable=False),
        sa.Column("networks", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_bgp_speakers")),
    )
    with op.batch_alter_table("bgp_speakers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_bgp_speakers_project_id"), ["project_id"], unique=False)

    op.create_table(
        "bgp_speakers_networks",
        sa.Column("owner_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"],
            ["bgp_speakers.id"],
            name=op.f("fk_bgp_speakers_networks_owner_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(["value"], ["networks.id"], name=op.f("fk_bgp_speakers_networks_value")),
    )
    with op.batch_alter_table("bgp_speakers_networks", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_bgp_speakers_networks_owner_id"), ["owner_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_bgp_speakers_networks_value"), ["value"], unique=False)

    op.create_table(
        "bgp_speakers_peers",
        sa.Column("owner_id", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["owner_id"], ["bgp_speakers.id"], name=op.f("fk_bgp_speakers_peers_owner_id"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["value"], ["bgp_peers.id"], name=op.f("fk_bgp_speakers_peers_value")),
    )
    with op.batch_alter_table("bgp_speakers_peers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_bgp_speakers_peers_owner_id"), ["owner_id"], unique=False)
        batch_op.create_index(batch_op.f("ix_bgp_speakers_peers_value"), ["value"], unique=False)
